"""A key changes with all the code that this process would run, and with nothing else."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import futreg_keras as fk
from futreg_keras import body, sources
from futreg_keras.data import augment, dataset, labels
from futreg_keras.data.cache import digest

PACKAGE = Path(fk.__file__).parent
FILES = {
    "top": "from futreg_keras import rule\ndef run():\n    from futreg_keras.late import gain\n",
    "rule": "class Rule:\n    threshold = 1\ndef stop(patience=2): ...\nmargin = 3\n",
    "late": "gain = 4\n",
    "other": "",
}
START = """
import importlib, pathlib
from futreg_keras import rule, top
from futreg_keras.data.cache import cached, digest

def edit(name, old, new):
    file = pathlib.Path("futreg_keras", name + ".py")
    file.write_text(file.read_text().replace(old, new))
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs code in a new process, on a copy of the cache's own modules and four small ones."""
    package = tmp_path / "futreg_keras"
    (package / "data").mkdir(parents=True)
    for name in "sources", "runtime", "data/__init__", "data/cache", "data/files":
        shutil.copy(PACKAGE / f"{name}.py", package / f"{name}.py")
    start = "from futreg_keras import sources\nsources.note_imports()\n"
    for name, text in (FILES | {"__init__": start}).items():
        (package / f"{name}.py").write_text(text)
    monkeypatch.setenv("FUTREG_WORKSPACE", str(tmp_path / "workspace"))
    command = [sys.executable, "-B", "-c"]
    return lambda code: subprocess.check_output([*command, START + code], cwd=tmp_path).split()


def test_any_edit_counts_from_the_next_start_and_never_in_a_running_kernel(run):
    keys = []
    for old, new in ("threshold = 1", "threshold = 5"), ("=2", "=6"), ("margin = 3", "margin = 7"):
        before, after = run(
            f"print(digest(top)); edit('rule', {old!r}, {new!r}); print(digest(top))"
        )
        assert before == after
        keys.append(before)
    keys += run("print(digest(top)); edit('other', '', '# not imported')")
    assert len(set(keys)) == 4
    assert run("top.run(); print(digest(top))") == keys[-1:]


def test_a_module_that_is_imported_late_counts_as_it_was_then(run):
    first, edited, put_back = run(
        "print(digest(top)); edit('late', '4', '8'); print(digest(top)); top.run();"
        "edit('late', '8', '4'); print(digest(top))"
    )
    assert first != edited == put_back


def test_what_was_made_while_the_code_changed_is_never_used_again(run):
    made = run("print(cached('thing', top, lambda _: (edit('late', '4', '8'), top.run())))")
    code = "print(cached('thing', top, lambda _: None)); edit('late', '8', '4')"
    assert len({*made, *run(code), *run(code)}) == 3


def test_a_reloaded_module_matches_no_other_process(run):
    old, reloaded, again = run(
        "print(digest(top)); edit('rule', '3', '7'); importlib.reload(rule);"
        "print(digest(top), digest(top))"
    )
    assert reloaded == again and len({old, reloaded, *run("print(digest(top))")}) == 3


def test_a_patched_value_has_a_key_of_its_own_and_a_patched_function_never_matches(monkeypatch):
    keys = [digest(labels)]
    for change in (labels, "FAR", 3), (labels, "FAR", 4), (labels.cost, "__defaults__", (1,)):
        with monkeypatch.context() as patch:
            patch.setattr(*change)
            keys.append(digest(labels))
            assert digest(labels) == keys[-1]
    with monkeypatch.context() as patch:
        patch.setitem(body.PRESETS, "ideal", body.Robot())
        keys.append(digest(labels))
    for change in (labels, "relative", np.add), (labels.Examples, "__len__", lambda self: 1):
        with monkeypatch.context() as patch:
            patch.setattr(*change)
            keys += [digest(labels), digest(labels)]
    assert len(set(keys)) == len(keys) and digest(labels) == keys[0]


def test_a_module_brings_all_that_it_imports_and_no_more():
    names = {name for name, *_ in sources.code_of(dataset)}
    assert {"futreg_keras.data.readers.bag", "futreg_keras.poses", "futreg_keras.pinhole"} <= names
    assert augment.__name__ not in names
    with pytest.raises(ValueError, match="ast"):
        digest(ast)
