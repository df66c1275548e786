"""The notebooks' cells, run in this process with a few frames and a few updates."""

import linecache
import subprocess
import sys
import uuid

import keras
import matplotlib.pyplot as plt
import nbformat
import pandas as pd
import pytest

import futreg_keras as fk
from futreg_keras.data.cache import digest
from futreg_keras.layers import ActionMap
from scripts import export_cells


def run(number, edit=("", ""), until="no such text"):
    """The variables that a notebook leaves, with one piece of its code replaced."""
    (path,) = fk.runtime.notebooks().glob(f"{number:02}_*.ipynb")
    sources = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert edit[0] in "".join(sources)
    variables = {"__name__": "__main__"}
    for source in sources:
        text, file = source.replace(*edit), f"<cell {uuid.uuid4()}>"
        linecache.cache[file] = (len(text), None, text.splitlines(True), file)  # as IPython does
        exec(compile(text, file, "exec"), variables)
        plt.close("all")
        if until in source:
            break
    return variables


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    monkeypatch.setenv("FUTREG_PROFILE", "tiny")
    monkeypatch.setattr(plt, "show", lambda: None)


def weights(model):
    return sorted(map(digest, getattr(model, "network", model).get_weights()))


def test_the_library_holds_the_notebooks_tagged_cells():
    for module, text in export_cells.exported().items():
        assert module.read_text("utf-8") == text, "Run python scripts/export_cells.py"


def test_the_notebooks_train_what_the_library_does_and_an_edit_reaches_the_table(
    data, monkeypatch, capsys, tmp_path
):
    monkeypatch.setenv("FUTREG_DATA", str(data))
    for number in 2, 3, 4:
        study = run(number)["study"]
    assert len(study.saved) == 10
    library = fk.Study("tiny", data, use_saved=False)
    for name in study.saved:
        assert weights(study.load(name)) == weights(library.load(name)), name

    before = study.policy("scene_conv").network.count_params()
    study.policy("scene_conv").save(tmp_path / "policy")  # Its layers were written in cells.
    opening = "import futreg_keras as fk, sys; fk.load_policy(sys.argv[1])"
    subprocess.run([sys.executable, "-c", opening, tmp_path / "policy"], check=True)

    run(3, ("ActionMap(8,", "ActionMap(4,"), until="side_by_side(trainings)")
    assert "scene_conv" not in study.policy_names() and "scene_linear" in study.policy_names()
    assert "Leaving out scene_conv" in capsys.readouterr().out
    study.forget("scene_conv")  # The library then trains its value on the edited regressor.
    run(8, until='study.save("u_net",')
    assert run(5)["policies"]["scene_conv"].network.count_params() < before
    assert "u_net" in pd.read_csv(study.results / "table1.csv").Model.tolist()
    assert "u_net" in run(7)["futures"]["models"]
    snippet = (study.results / "imagined_futures.float.tex").read_text()
    assert "{imagined_futures.pdf}" in snippet and "From recorded runs, with the tiny" in snippet


@pytest.mark.parametrize(
    "edit, is_ours",
    [
        (("", ""), True),
        (("units: int = 64", "units: int = 32"), False),
        (("+ self.ev", "- self.ev"), False),
    ],
)
def test_a_cells_layer_is_the_librarys_until_it_is_edited(data, monkeypatch, edit, is_ours):
    monkeypatch.setenv("FUTREG_DATA", str(data))
    assert (run(3, edit, until="class ActionMap")["ActionMap"] is ActionMap) == is_ours
    assert keras.saving.get_registered_object("futreg_keras>ActionMap") is ActionMap


def test_exploration_alone_runs_through(record, monkeypatch, capsys):
    monkeypatch.setenv("FUTREG_DATA", str(record("exploration")))
    for number in 1, 4, 5, 6, 7, 8:
        study = run(number)["study"]
    assert study.saved == ["u_net_regressor"]
    assert capsys.readouterr().out.count("without demonstrations") == 4
