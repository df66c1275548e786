"""The committed records, and everything that is said or drawn from them."""

import re
import shutil
import subprocess

import pandas as pd
import pytest
from PIL import Image

import futreg_keras as fk
from futreg_keras import publish
from futreg_keras.report import tables

FIGURES = fk.runtime.published()


@pytest.fixture(scope="module")
def redrawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    publish.redraw(FIGURES, folder)
    return folder


def test_the_committed_tables_are_those_of_the_records(redrawn):
    names = [path.name for path in redrawn.glob("table*")]
    assert len(names) == 14
    for name in names:
        assert (redrawn / name).read_bytes() == (FIGURES / name).read_bytes(), name


def test_figures_are_column_wide_at_300_dpi_with_truetype_fonts(redrawn):
    pictures = list(redrawn.glob("*.png"))
    assert len(pictures) == 10
    for path in pictures:
        assert Image.open(path).width in (975, 2062)
        pdf = path.with_suffix(".pdf").read_bytes()
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf


def test_every_table_row_in_the_docs_comes_from_the_records():
    """A row that starts with a model's name holds only cells that the model has in figures/."""
    known = {}
    for path in FIGURES.glob("table*.csv"):
        for name, *cells in pd.read_csv(path, dtype=str).to_numpy():
            known.setdefault(name, {"–"}).update(cells)
    checked = 0
    for page in FIGURES.parent / "README.md", FIGURES.parent / "docs/results.md":
        for line in re.findall(r"^\| (.*) \|$", page.read_text(encoding="utf-8"), re.M):
            name, *cells = line.split(" | ")
            if name in known:
                assert set(cells) <= known[name], line
                checked += 1
    assert checked > 30


def test_the_shipped_policy_drives_as_published():
    published = pd.read_csv(FIGURES / "trials.csv").query("model == 'geometric' and trial < 2")
    again = fk.run_trials(fk.load_policy(), "clutter", trials=2)
    expected = published[published.protocol == "clutter"].success.to_numpy()
    # Another processor may round one close call the other way.
    assert (again.success != expected).sum() <= 1 and again.success.mean() > 0.7


def test_wilson_interval():
    assert tables.wilson(pd.Series([True] * 35 + [False])) == pytest.approx(
        (97.22, 85.83, 99.51), abs=0.01
    )


def test_a_paired_test_counts_only_the_trials_that_differ():
    outcomes = {
        "q": [True] * 10,
        "cloning": [True] * 4 + [False] * 6,
        "random": [True] * 9 + [False],
    }
    rows = [(m, "paper", 0, "bin", i, s) for m, own in outcomes.items() for i, s in enumerate(own)]
    trials = pd.DataFrame(rows, columns=["model", "protocol", "seed", "target", "trial", "success"])
    table = tables.paired(trials, [("q", "cloning", "paper"), ("q", "random", "paper")])
    assert table.iloc[:, 2:].to_numpy().tolist() == [
        [6, 0, "0.031", "A is better"],
        [1, 0, "1", "cannot tell"],
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_tables_compile_and_text_stays_text(redrawn):
    names = [r"\input{nowhere} 5% & $x_1^2 #{ ~<", "[box]", "*star"]
    tables.save_table(pd.DataFrame({"a_b %": 1}, names), redrawn, "awkward")
    inputs = "".join(rf"\input{{{path.name}}}\par " for path in redrawn.glob("*.tex"))
    source = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    source += inputs + r"\end{document}"
    result = subprocess.run(
        ["pdflatex", "-halt-on-error", source], cwd=redrawn, capture_output=True
    )
    assert result.returncode == 0, result.stdout.decode()
