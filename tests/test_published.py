"""The committed records, and everything that is said or drawn from them."""

import re
import shutil
import subprocess

import pandas as pd
import pytest
from PIL import Image

import futreg_keras as fk
from futreg_keras.report import tables
from scripts import publish, redraw

FIGURES = fk.runtime.published()


@pytest.fixture(scope="module")
def redrawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    redraw.redraw(FIGURES, folder)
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
    published = pd.read_csv(FIGURES / "trials.csv")
    published = published.query("model == 'geometric' and seed == 0 and trial < 2")
    again = fk.run_trials(fk.load_policy(), "clutter", trials=2)
    expected = published[published.protocol == "clutter"].success.to_numpy()
    # Another processor may round one close call the other way.
    assert (again.success != expected).sum() <= 1 and again.success.mean() > 0.7


def trials_from(outcomes):
    """Each model has a string of 0s and 1s for each training seed."""
    rows = [
        (model, "paper", seed, "bin", trial, success == "1", False)
        for model, seeds in outcomes.items()
        for seed, own in enumerate(seeds)
        for trial, success in enumerate(own)
    ]
    columns = ["model", "protocol", "seed", "target", "trial", "success", "collided"]
    return pd.DataFrame(rows, columns=columns)


@pytest.mark.parametrize("seeds", [1, 3])
def test_more_seeds_do_not_narrow_the_wilson_interval(seeds):
    trials = trials_from({"q": ["1" * 35 + "0"] * seeds})
    assert tables.wilson(trials) == pytest.approx((97.22, 85.83, 99.51), abs=0.01)


def test_tables_show_the_mean_and_the_spread_over_seeds():
    trials = trials_from({"q": ["1000", "1100", "1110"], "random": ["1100"]})
    assert tables.table2(trials).iloc[:, :3].to_numpy().tolist() == [
        ["3", "4", "50.0 ± 25.0 (15–85)"],
        ["1", "4", "50.0 (15–85)"],
    ]
    errors = pd.DataFrame({"model": "q", "cm": [1, 2, 3], "degrees": [4, 4, 4]})
    assert tables.table1(errors).iloc[0].tolist() == ["2.00 ± 1.00", "4.00 ± 0.00", "9.91", "8.58"]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (["1111111111"], ["1111000000"], [6, 0, "0.031", "1 of 1", "A is better"]),
        (["1111111111"], ["1111111110"], [1, 0, "1", "1 of 1", "cannot tell"]),
        # The same three trials, won three times over, are still three trials.
        (["111111"] * 3, ["111000"] * 3, [3, 0, "0.25", "3 of 3", "cannot tell"]),
        (["000000"] * 3, ["111111"] * 3, [0, 6, "0.031", "0 of 3", "B is better"]),
        # One seed says the opposite.
        (
            ["111111", "111111", "000000"],
            ["000000", "000000", "111111"],
            [6, 0, "0.031", "2 of 3", "cannot tell"],
        ),
        # Only the seeds that both models have.
        (["000000", "111111"], ["000000"], [0, 0, "1", "0 of 1", "cannot tell"]),
    ],
)
def test_paired_comparisons(a, b, expected):
    table = tables.paired(trials_from({"q": a, "cloning": b}), [("q", "cloning", "paper")])
    assert table.iloc[0, 2:].tolist() == expected


def test_publishing_a_seed_replaces_its_rows_alone(tmp_path):
    for seed, cm in (1, 10), (0, 20), (1, 30):
        publish._keep(tmp_path, "errors", pd.DataFrame({"cm": [cm]}), seed)
    assert pd.read_csv(tmp_path / "errors.csv").to_numpy().tolist() == [[20, 0], [30, 1]]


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


def test_the_speeds_in_the_docs_are_the_measured_ones():
    page = (FIGURES.parent / "docs/speed.md").read_text(encoding="utf-8")
    for name in "benchmark", "benchmark_notebooks":
        for key, *cells in pd.read_csv(FIGURES / f"{name}.csv", dtype=str).to_numpy():
            assert re.search(rf"`{key}` .*{re.escape(' | '.join(cells))} \|", page), key
    for milliseconds in pd.read_csv(FIGURES / "benchmark_one_core.csv").value[1:]:
        assert f"| {milliseconds} |" in page
