import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pandas as pd
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from futreg_keras import cli, runtime
from futreg_keras.study import executing, reproduce

REPO = Path(__file__).resolve().parents[1]
SETTINGS = """
import json, os, sys
settings = {k: v for k, v in os.environ.items() if k.startswith("FUTREG_")}
print(json.dumps(settings | {"python": sys.executable}))
"""
DRAW = """
from futreg_keras import runtime
folder = runtime.workspace() / "results" / "quick"
folder.mkdir(parents=True, exist_ok=True)
(folder / "figure.png").write_text("drawn")
"""


def write(path, *sources, **metadata):
    cells = [new_markdown_cell("# Title é"), *map(new_code_cell, sources)]
    kernel = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel} | metadata), path)


def outputs(path):
    return [cell.outputs for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    """An empty folder of notebooks, for a user whose own "python3" kernel is another Python."""
    folder = tmp_path / "package" / "notebooks"
    folder.mkdir(parents=True)
    monkeypatch.setattr(runtime, "notebooks", lambda: folder)
    kernel = tmp_path / "jupyter" / "kernels" / "python3"
    kernel.mkdir(parents=True)
    (kernel / "kernel.json").write_text(json.dumps({"argv": ["false"], "display_name": "Other"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    monkeypatch.chdir(tmp_path)
    for name in ("FUTREG_PROFILE", "FUTREG_DATA", "FUTREG_WORKSPACE"):
        monkeypatch.delenv(name, raising=False)
    return folder


def test_runs_in_order_with_the_users_settings_and_no_robot(shipped, tmp_path, monkeypatch):
    write(shipped / "01_first.ipynb", SETTINGS, DRAW)
    hold = "import time; block = b'x' * 300_000_000; time.sleep(2)"
    write(shipped / "02_second.ipynb", "print(open('../results/quick/figure.png').read())", hold)
    originals = {path: path.read_bytes() for path in shipped.iterdir()}
    (tmp_path / "my runs").mkdir()
    monkeypatch.setenv("FUTREG_DATA", "my runs")
    monkeypatch.setenv("FUTREG_ROBOT", "not-an-address")

    assert cli.main(["reproduce", "--profile", "paper", "--out", "out"]) == 0

    assert json.loads(outputs("out/notebooks/01_first.ipynb")[0][0].text) == {
        "FUTREG_PROFILE": "paper",
        "FUTREG_DATA": str(tmp_path / "my runs"),
        "FUTREG_WORKSPACE": str(tmp_path / "out"),
        "python": sys.executable,
    }
    assert outputs("out/notebooks/02_second.ipynb")[0][0].text == "drawn\n"
    timings = pd.read_csv("out/timings.csv", index_col="notebook")
    assert list(timings.index) == ["01_first", "02_second"]
    assert timings.peak_memory_mb["02_second"] > 300
    assert originals == {path: path.read_bytes() for path in shipped.iterdir()}


def test_independent_notebooks_run_side_by_side_and_the_others_wait(shipped):
    meet = "import os, time\nopen({!r}, 'w').close()\n"
    meet += "assert any(os.path.exists({!r}) or time.sleep(0.1) for _ in range(1200))"
    write(shipped / "01_a.ipynb", meet.format("a", "b"), "time.sleep(1); open('end', 'w').close()")
    write(shipped / "02_b.ipynb", meet.format("b", "a"), after=[])
    write(shipped / "03_c.ipynb", "open('end').close()", after=[1, 2])
    assert reproduce.reproduce(out="out").notebook.tolist() == ["01_a", "02_b", "03_c"]


def test_a_failure_ends_the_notebook_beside_it_and_is_the_one_reported(shipped, capsys):
    write(shipped / "01_long.ipynb", "open('began', 'w').close()\nimport time; time.sleep(600)")
    fail = "import os, time\nwhile not os.path.exists('began'): time.sleep(0.1)\n1 / 0"
    write(shipped / "02_bad.ipynb", fail, after=[])
    assert cli.main(["reproduce", "--out", "out"]) == 1
    assert "02_bad.ipynb failed" in capsys.readouterr().err
    assert not [one for one in psutil.Process().children() if "ipykernel" in str(one.cmdline())]


def test_figures_reach_out_from_a_separate_workspace(shipped, tmp_path, monkeypatch):
    write(shipped / "01_draw.ipynb", DRAW)
    monkeypatch.setenv("FUTREG_WORKSPACE", "cache")
    reproduce.reproduce(out="out")
    for folder in ("cache", "out"):
        assert (tmp_path / folder / "results/quick/figure.png").read_text() == "drawn"


def test_a_cells_progress_bar_is_shown_and_not_saved(shipped, monkeypatch, capsys):
    slow = "import time, tqdm\nfor _ in tqdm.trange(4, desc='training'): time.sleep(0.4)"
    slow += "\nfor _ in tqdm.trange(2, leave=False): [*tqdm.trange(2, leave=False)]"
    slow += "\nimport sys; print('a warning [1]', file=sys.stderr)"
    write(shipped / "01_slow.ipynb", slow)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    reproduce.reproduce(out="out")
    assert "training" in capsys.readouterr().err
    [[left]] = outputs("out/notebooks/01_slow.ipynb")
    assert left.text.strip() == "a warning [1]"


@pytest.mark.parametrize(
    "code, cause", [("1 / 0", "ZeroDivisionError"), ("import os; os._exit(1)", "Kernel died")]
)
def test_a_failure_stops_the_series_and_shows_no_stale_output(shipped, code, cause, capsys):
    write(shipped / "01_bad.ipynb", "print('before')", code, "print('after')")
    notebook = nbformat.read(shipped / "01_bad.ipynb", 4)
    notebook.cells[-1].outputs = [new_output("stream", text="shipped output")]
    nbformat.write(notebook, shipped / "01_bad.ipynb")
    write(shipped / "02_next.ipynb", "1")

    assert cli.main(["reproduce", "--out", "out"]) == 1

    message = capsys.readouterr().err
    assert cause in message and "01_bad.ipynb failed" in message
    assert os.listdir("out/notebooks") == ["01_bad.ipynb"]
    before, _, after = outputs("out/notebooks/01_bad.ipynb")
    assert before[0].text == "before\n" and after == []


def test_an_edit_made_while_the_notebook_runs_is_kept(shipped, capsys):
    write(shipped / "01_a.ipynb", "open('01_a.ipynb', 'w').write('mine')")
    reproduce.reproduce(out="out")
    assert Path("out/notebooks/01_a.ipynb").read_text() == "mine"
    assert outputs("out/notebooks/01_a.2.ipynb")[0][0].data["text/plain"] == "4"
    assert "Kept your edited 01_a.ipynb" in capsys.readouterr().out


@pytest.mark.parametrize("seed", range(5))
def test_no_sequence_of_edits_and_runs_loses_an_edit(tmp_path, seed):
    rng, kept = random.Random(seed), {}
    edits = [
        lambda cells: cells.append(new_markdown_cell("my note")),
        lambda cells: cells.pop(),
        lambda cells: cells.reverse(),
        lambda cells: cells[0].update(source="x = 3"),
        lambda cells: cells[0].metadata.update(tags=["mine"]),
    ]
    for release in range(12):
        cells = [new_code_cell(f"x = {release}\n"), new_code_cell("print('é')")]
        saved = executing._save(new_notebook(cells=cells), tmp_path / "01_a.ipynb")
        assert {path: path.read_bytes() for path in kept} == kept
        assert set(tmp_path.iterdir()) == {*kept, saved}
        notebook = nbformat.read(saved, 4)
        notebook.cells[1].outputs = [new_output("stream", text="running it is not an edit")]
        edited = rng.random() < 0.5
        if edited:
            rng.choice(edits)(notebook.cells)
        nbformat.write(notebook, saved)
        if edited:
            kept[saved] = saved.read_bytes()


@pytest.mark.parametrize(
    "arguments, profile, cause",
    [
        (["--data", "absent", "--out", "out"], "", "no data set at"),
        (["--out", "out"], "fast", "'fast'"),
        (["--out", "package"], "", "holds the original notebooks"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(
    shipped, tmp_path, monkeypatch, capsys, arguments, profile, cause
):
    write(shipped / "01_a.ipynb", "1")
    monkeypatch.setenv("FUTREG_PROFILE", profile)
    before = set(tmp_path.rglob("*"))
    assert cli.main(["reproduce", *arguments]) == 1
    assert cause in capsys.readouterr().err
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_an_interrupt_ends_the_kernel_and_says_how_to_resume(shipped):
    wait = "import os, time\nwith open('pid', 'w') as f: f.write(str(os.getpid()))\ntime.sleep(600)"
    write(shipped / "01_wait.ipynb", wait)
    script = f"""
import pathlib, signal, sys
from futreg_keras import cli, runtime
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits "ignore".
runtime.notebooks = lambda: pathlib.Path({str(shipped)!r})
sys.exit(cli.main(["reproduce", "--out", "out"]))
"""
    process = subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True)
    pid = Path("out/notebooks/pid")
    while not (pid.exists() and pid.read_text()):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    _, message = process.communicate(timeout=120)
    assert process.returncode == 130
    assert "resume" in message and "Traceback" not in message
    assert not psutil.pid_exists(int(pid.read_text()))


def test_nbval_uses_this_python_with_absolute_paths_and_no_robot(shipped, tmp_path):
    shutil.copy(REPO / "conftest.py", tmp_path)
    check = f"""
import os, sys
assert sys.executable == {sys.executable!r}
assert "FUTREG_ROBOT" not in os.environ
assert os.environ["FUTREG_DATA"] == {str(tmp_path / "runs")!r}
"""
    notebook = new_notebook(cells=[new_code_cell(check, execution_count=1)])
    notebook.cells[0].source += "print('a progress bar', file=sys.stderr)"
    nbformat.write(notebook, shipped / "01_check.ipynb")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "--nbval", "package/notebooks"],
        env=os.environ | {"FUTREG_ROBOT": "not-an-address", "FUTREG_DATA": "runs"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0 and "1 passed" in result.stdout, result.stdout


@pytest.mark.parametrize(
    "change, again",
    [
        (lambda shipped: None, "3"),
        (lambda shipped: write(shipped / "02_b.ipynb", "edited = True"), "23"),
        (lambda shipped: Path("out/models/2").write_text("trained by hand"), "23"),
        (lambda shipped: Path("runs/new").touch(), "123"),
    ],
)
def test_a_run_resumes_after_the_last_notebook_that_still_stands(
    shipped, monkeypatch, change, again
):
    ran = []

    def run(source, folder, environment, stop):
        ran.append(number := source.name[1])
        if ran == ["1", "2", "3"]:
            raise KeyboardInterrupt
        Path("out/models").mkdir(exist_ok=True)
        Path("out/models", number).write_text("trained")
        return 0

    monkeypatch.setattr(reproduce, "execute", run)
    for name in "01_a", "02_b", "03_c":
        write(shipped / f"{name}.ipynb", "1")
    Path("runs").mkdir()
    with pytest.raises(KeyboardInterrupt):
        reproduce.reproduce(data="runs", out="out")
    change(shipped)
    assert len(reproduce.reproduce(data="runs", out="out")) == 3
    reproduce.reproduce(data="runs", out="out")  # A finished run leaves nothing to resume.
    assert "".join(ran) == f"123{again}123"
