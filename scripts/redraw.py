"""`make figures`: redraw every table and figure from the records in figures/.

It also rewrites each table that README.md or a page of docs/ holds between these two lines:

    <!-- table table2: cloning q scene_conv -->
    <!-- end table -->

The name is a key of `all_tables` or `page_tables`. Models after the colon, if any, pick its rows.
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from futreg_keras import runtime
from futreg_keras.data.files import write_file
from futreg_keras.report import architectures, charts, pictures, tables
from futreg_keras.report.names import PROTOCOLS, in_order, label
from futreg_keras.report.statistics import complete
from futreg_keras.report.style import COLUMN, save_figure
from scripts import captions

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MARKED = re.compile(r"^(<!-- table ([\w-]+):?(.*?)-->\n).*?^(<!-- end table -->)", re.M | re.S)

OWN_STOP = ("open", "blocked", "hidden", "absent")
CHARTED = ("paper", "search", "clutter", "new_room")
# Each is (model, other model, protocol). One with no records is left out.
COMPARISONS = {
    "table_comparisons": [
        ("scene_conv", "scene_linear", "paper"),
        ("scene_conv", "q", "paper"),
        ("scene_linear", "q", "paper"),
        ("scene_conv", "state_conv", "paper"),
        ("scene_conv", "cloning", "paper"),
        ("scene_conv", "cloning_labels", "paper"),
        ("scene_conv", "scene_conv_wrong_name", "paper"),
    ],
    "table_navigation_comparisons": [
        ("geometric", "scene_conv", "paper"),
        *(("geometric", "q_plus", protocol) for protocol in PROTOCOLS),
        *(("geometric", "cloning_plus", protocol) for protocol in ("paper", "clutter")),
        ("ablation_full", "ablation_one_step", "clutter"),
        ("ablation_full", "ablation_no_planning", "clutter"),
        *(("ablation_full", "ablation_no_dreams", protocol) for protocol in ("paper", "new_room")),
    ],
}
CURVES = (
    *("autoencoder", "linear_regressor", "conv_regressor", "state_regressor", "cloning"),
    *("cloning_labels", "q", "value", "scene_linear", "scene_conv", "state_conv"),
)


def _read(records: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(records / f"{name}.csv", low_memory=False)


def _trials(records: Path) -> pd.DataFrame:
    """A world goes by its folder's name, without the hash of its files."""
    trials = complete(_read(records, "trials"))
    names = trials.world.str.replace(r"-[0-9a-f]{10}$", "", regex=True)
    if names.nunique() < trials.world.nunique():
        raise ValueError(f"The records mix versions of a world: {sorted(set(trials.world))}")
    return trials.assign(world=names)


def all_tables(records: Path) -> dict[str, pd.DataFrame]:
    """Each table for which there are records."""
    trials = _trials(records)
    stopping = trials.protocol.isin(OWN_STOP)
    real = _read(records, "freiburg_prediction_scores")
    real_errors = _read(records, "freiburg_action_errors")
    made = {
        "table1": tables.table1(_read(records, "action_errors")),
        "table2": tables.table2(trials),
        "table2_two_targets": tables.table2_two_targets(trials.query("world == 'office'")),
        "table_protocols": tables.protocol_table(trials[~stopping]),
        "table_ablations": tables.protocol_table(trials, ablations=True),
        "table_prediction": tables.prediction_table(_read(records, "prediction_scores")),
        "table_freiburg_prediction": tables.prediction_table(real[real.places == "all"]),
        "table_freiburg_new_places": tables.prediction_table(real[real.places == "new"]),
        "table_freiburg_actions": tables.table1(real_errors, "real").iloc[:, :2],
    }
    models = ~trials.model.str.startswith(("ablation_", "demonstrations_"))
    for world, own in trials[stopping & models].groupby("world"):  # All at once overfill a page.
        made[f"table_outcomes_{world}"] = table = tables.outcome_table(own)
        table.attrs["setting"] = f" World: {world}. Robots: {', '.join(own.robot.unique())}."
    recorded = set(zip(trials.model, trials.protocol, strict=True))
    for name, questions in COMPARISONS.items():
        asked = [(a, b, key) for a, b, key in questions if {(a, key), (b, key)} <= recorded]
        made[name] = tables.paired(trials, asked)
    summary = tables.protocol_table(trials).drop(columns="Seeds, trials")
    made["table_summary"] = summary.replace(r" \(\d+–\d+\)$", "", regex=True)  # One number a cell.
    return {name: table for name, table in made.items() if len(table)}


def page_tables(records: Path) -> dict[str, pd.DataFrame]:
    """What only the pages show."""
    shares = _read(records, "coverage").set_index("case").rename(index=str.capitalize)
    shares.columns = ["Interval holds the rate (%)", "Equal models told apart (%)"]
    return {"coverage": (100 * shares).map("{:.1f}".format).rename_axis("Case")}


def all_figures(records: Path) -> dict[str, Figure]:
    """Each figure for which there are records."""
    trials, curves = _trials(records), _read(records, "curves")
    ablations = trials[trials.model.str.startswith("ablation_")]
    sweep = trials[trials.model.str.startswith("demonstrations_")]
    models = trials.drop([*ablations.index, *sweep.index])
    models = models.query("robot == 'ideal' and world == 'office'")
    made = {}
    for name, draw, sample in (
        ("figure1_architectures", architectures.architectures, "futures"),
        ("figure2_trajectory", pictures.trajectory, "trajectory"),
        ("imagined_futures", pictures.futures, "futures"),
        ("values_over_actions", pictures.values, "values"),
        ("failures", pictures.failures, "failures"),
    ):
        if (path := records / f"{sample}.npz").exists():
            with np.load(path) as arrays:
                made[name] = draw(dict(arrays))
    made["learning_curves"] = charts.learning_curves(
        {name: own for name, own in curves.query("seed == 0").groupby("model") if name in CURVES}
    )
    made["success"] = charts.success_rates(models)
    made["protocols"] = charts.success_rates(models, CHARTED)
    if len(ablations):
        protocols = in_order(ablations.protocol, PROTOCOLS)
        made["ablations"] = charts.success_rates(ablations, protocols)
    if len(sweep):
        made["demonstrations"] = charts.demonstrations(sweep)
    return made


def markdown(table: pd.DataFrame, models: list[str]) -> str:
    """The rows of these models, or all rows, without the columns that they leave empty."""
    if models:
        table = table[table.index.isin(map(label, models))]
    table = table.loc[:, (table != "–").any()].reset_index()
    header, *rows = (
        "| " + " | ".join(re.sub(r"([\\|<*`\[])", r"\\\1", cell) for cell in row) + " |\n"
        for row in [table.columns, *table.to_numpy()]
    )
    return "".join([header, "|---" * table.shape[1] + "|\n", *rows])


def filled(page: str, made: dict[str, pd.DataFrame]) -> str:
    """The page with each marked table written anew."""

    def fill(match: re.Match[str]) -> str:
        start, name, models, end = match.groups()
        if name not in made:
            raise ValueError(f"A page asks for {name}, but the records give only {list(made)}.")
        return f"{start}\n{markdown(made[name], models.split())}\n{end}"

    if page.count("<!-- table ") != len(MARKED.findall(page)):
        raise ValueError("Each `<!-- table NAME -->` line needs an `<!-- end table -->` line.")
    return MARKED.sub(fill, page)


def redraw(records: Path, folder: Path, pages: list[Path]) -> None:
    """Every table and figure, a gallery of them, and the pages' tables."""
    made, figures = all_tables(records), all_figures(records)
    names, notes = [*made, *figures], captions.notes(_trials(records))
    for old in list(folder.glob("*.float.tex")):  # Drawn earlier, from records that are gone.
        if (name := old.name.removesuffix(".float.tex")) not in names:
            kinds = ("csv", "tex") if name.startswith("table") else ("pdf", "png")
            for path in old, *(folder / f"{name}.{kind}" for kind in kinds):
                path.unlink(missing_ok=True)
    for name, table in made.items():
        tables.save_table(table, folder, name)
        snippet = captions.table_float(name, table, notes[name])
        write_file(folder / f"{name}.float.tex", snippet.encode())
    for name, figure in figures.items():
        save_figure(figure, folder, name)
        snippet = captions.figure_float(name, figure.get_figwidth() > COLUMN, notes[name])
        write_file(folder / f"{name}.float.tex", snippet.encode())
        plt.close(figure)
    write_file(folder / "gallery.tex", captions.gallery([*made], [*figures]).encode())
    shown = made | page_tables(records)
    for page in pages:
        write_file(page, filled(page.read_text(encoding="utf-8"), shown).encode())


if __name__ == "__main__":
    redraw(runtime.published(), runtime.published(), PAGES)
