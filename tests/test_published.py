"""The committed records, and everything that is said or drawn from them."""

import json
import re
import shutil
import subprocess
from dataclasses import asdict

import pandas as pd
import pytest
from PIL import Image

import futreg_keras as fk
from futreg_keras.profiles import PAPER
from futreg_keras.report import statistics
from scripts import publish, redraw

FIGURES = fk.runtime.published()


@pytest.fixture(scope="module")
def redrawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    redraw.redraw(FIGURES, folder, pages=[])
    return folder


def test_the_committed_tables_and_snippets_are_those_of_the_records(redrawn):
    names = {path.name for kind in ("table*", "*.tex") for path in redrawn.glob(kind)}
    assert names == {path.name for kind in ("table*", "*.tex") for path in FIGURES.glob(kind)}
    for name in names:
        assert (redrawn / name).read_bytes() == (FIGURES / name).read_bytes(), name


def test_figures_are_column_wide_at_300_dpi_with_truetype_fonts(redrawn):
    pictures = list(redrawn.glob("*.png"))
    assert len(pictures) >= 7
    for path in pictures:
        assert Image.open(path).width in (975, 2062)
        pdf = path.with_suffix(".pdf").read_bytes()
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_gallery_compiles_and_everything_fits(redrawn, tmp_path):
    command = ["pdflatex", "-halt-on-error", "-output-directory", tmp_path, "gallery"]
    result = subprocess.run(command, cwd=redrawn, capture_output=True, text=True)
    assert result.returncode == 0 and not re.search("Overfull|too large", result.stdout), result


def test_the_pages_tables_are_those_of_the_records():
    made = redraw.all_tables(FIGURES) | redraw.page_tables(FIGURES)
    pages = [page.read_text(encoding="utf-8") for page in redraw.PAGES]
    assert sum(page.count("<!-- table ") for page in pages) >= 9
    for page in pages:
        assert redraw.filled(page, made) == page, "Run `make figures`."


def test_a_marked_table_is_rewritten_and_a_broken_mark_is_refused():
    made = {"t": pd.DataFrame({"x": ["1", "2"], "y": ["–", "3"]}, ["a|b", "c"]).rename_axis("M")}
    start, end = "Before.\n<!-- table t: a|b -->\n", "<!-- end table -->\nAfter.\n"
    table = "\n| M | x |\n|---|---|\n| a\\|b | 1 |\n\n"
    assert redraw.filled(f"{start}| old |\n{end}", made) == start + table + end
    for broken in start + start + end, start.replace(" t:", " u:") + end:
        with pytest.raises(ValueError):
            redraw.filled(broken, made)


def test_each_seed_lies_inside_its_cells_interval():
    trials = statistics.complete(pd.read_csv(FIGURES / "trials.csv"))
    for cell, own in trials.groupby(["model", "protocol", "robot", "world"]):
        _, low, high = statistics.interval(own)
        assert (100 * own.groupby("seed").success.mean()).between(low - 1e-9, high + 1e-9).all(), (
            cell
        )


def test_redrawing_copes_with_missing_rows_and_uneven_seeds(tmp_path):
    folder = shutil.copytree(FIGURES, tmp_path / "figures")
    trials = pd.read_csv(folder / "trials.csv")
    kept = trials[
        trials.model.isin(["scene_conv", "q"]) & ((trials.model != "q") | (trials.seed == 0))
    ]
    kept.to_csv(folder / "trials.csv", index=False)
    (folder / "failures.npz").unlink(missing_ok=True)
    redraw.redraw(folder, folder, pages=[])
    assert not [*folder.glob("fail*")]
    assert pd.read_csv(folder / "table_comparisons.csv").Seeds.tolist() == ["3, 1", "3, 3", "3, 3"]


def test_the_shipped_policy_drives_as_published():
    published = pd.read_csv(FIGURES / "navigation/shipped.csv").query("trial < 2")
    again = fk.run_trials(fk.load_policy(), "clutter", trials=2)
    expected = published[published.protocol == "clutter"].success.to_numpy()
    # Another processor may round one close call the other way.
    assert (again.success != expected).sum() <= 1 and again.success.mean() > 0.7


def test_publishing_a_seed_replaces_its_rows_alone(tmp_path):
    for seed, cm in (1, 10), (0, 20), (1, 30):
        publish._keep(tmp_path, "errors", pd.DataFrame({"cm": [cm]}), seed)
    assert pd.read_csv(tmp_path / "errors.csv").to_numpy().tolist() == [[20, 0], [30, 1]]


def test_all_seeds_come_from_one_commit_and_have_todays_amounts():
    seeds = json.loads((FIGURES / "provenance.json").read_bytes())["training_seeds"]
    assert {*map(int, seeds)} == {*publish.SEEDS}
    assert len({about["commit"] for about in seeds.values()}) == 1
    amounts = {key: value for key, value in asdict(PAPER).items() if key != "navigator"}
    assert all(amounts.items() <= about["profile"].items() for about in seeds.values())
