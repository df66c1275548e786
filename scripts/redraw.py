"""`make figures`: redraw every table and figure from the records in figures/.

It also rewrites each table that README.md or a page of docs/ holds between these two lines:

    <!-- table table2: cloning q scene_conv -->
    <!-- end table -->

The name is a key of `all_tables` or `page_tables`. Models after the colon, if any, pick its rows.
"""

import io
import re
from collections.abc import Mapping
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from futreg_keras import runtime
from futreg_keras.body import PRESETS
from futreg_keras.data.files import write_file
from futreg_keras.report import architectures, charts, pictures, tables
from futreg_keras.report.floats import save_float
from futreg_keras.report.names import label
from futreg_keras.report.statistics import complete, interval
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
        ("scene_conv", "q_own_network", "paper"),
        ("scene_conv", "q_own_network", "clutter"),
        ("scene_linear", "q", "paper"),
        ("scene_conv", "state_conv", "paper"),
        ("scene_conv", "cloning", "paper"),
        ("scene_conv", "scene_conv_wrong_name", "paper"),
        ("scene_conv_guarded", "scene_conv", "paper"),
        ("scene_conv_guarded", "scene_conv", "clutter"),
    ],
}
CASES = {
    "geometric": "The usual data set",
    "demonstrations_2": "Two demonstrations",
    "demonstrations_1": "One demonstration",
    "wrong_height": "Camera twice as high",
}
_MILLISECONDS, _LAST_MILLISECONDS = 1000, 2500  # for each picture of an animation


def _read(records: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(records / f"{name}.csv", low_memory=False)


def _trials(*files: Path) -> pd.DataFrame:
    """A world goes by its folder's name, without the hash of its files."""
    trials = pd.concat((complete(pd.read_csv(file)) for file in files), ignore_index=True)
    names = trials.world.str.replace(r"-[0-9a-f]{10}$", "", regex=True)
    if names.nunique() < trials.world.nunique():
        raise ValueError(f"The records mix versions of a world: {sorted(set(trials.world))}")
    return trials.assign(world=names)


def _compared(trials: pd.DataFrame, name: str) -> pd.DataFrame:
    recorded = set(zip(trials.model, trials.protocol, strict=True))
    asked = [(a, b, key) for a, b, key in COMPARISONS[name] if {(a, key), (b, key)} <= recorded]
    return tables.paired(trials, asked)


def _means(trials: pd.DataFrame) -> pd.DataFrame:
    """One number a cell."""
    table = tables.protocol_table(trials).drop(columns="Seeds, trials")
    return table.replace(r" \(\d+–\d+\)$", "", regex=True)


def _checks(trials: pd.DataFrame) -> pd.DataFrame:
    """The verdict of each policy's check, beside how it then drove."""
    trials = trials[trials.check_problems.notna() & (trials.protocol == "open")]
    rows = [
        {"Case": CASES[model], "Robot": robot, "World": world}
        | {"Check": "failed" if own.check_problems.any() else "passed"}
        | {"Ended well": "{:.1f} ({:.0f}–{:.0f})".format(*interval(own))}
        | {"Collided": f"{100 * own.collided.mean():.1f}"}
        for model in CASES
        for (robot, world), own in trials[trials.model == model].groupby(["robot", "world"])
    ]
    return pd.DataFrame(rows).set_index("Case")


def _changes(trials: pd.DataFrame) -> pd.DataFrame:
    names = trials.change.str.replace("_", " ") + trials.model.map(
        {"whole_steps": ", in whole steps"}
    ).fillna("")
    table = tables.outcome_table(trials.assign(model=names.str.capitalize(), change="none"))
    table.attrs = {}
    return table.drop(columns="Protocol").rename_axis("Change")


def _ablations(trials: pd.DataFrame) -> pd.DataFrame:
    """Each rule's worth shows in other trials, so all are put together."""
    rows = {
        label(model): {
            "Trials": str(len(own)),
            "Ended well": "{:.1f} ({:.0f}–{:.0f})".format(*interval(own)),
        }
        | {"Collided": f"{100 * own.collided.mean():.1f}", "Mean steps": f"{own.steps.mean():.1f}"}
        for model, own in trials.groupby("model", sort=False)
    }
    return pd.DataFrame(rows).T.rename_axis("Navigator")


def navigation_tables(trials: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The tables of docs/navigation.md."""
    changed = trials.query("change != 'none' and robot == 'turtlebot3'")
    geometric = trials.drop(changed.index).query("model == 'geometric'")
    ideal = geometric.query("robot == 'ideal'")
    stopping = geometric[geometric.protocol.isin(OWN_STOP)].sort_values(
        ["robot", "world"], kind="stable"
    )
    summary = _means(stopping).reset_index(drop=True).set_index("Robot")
    for outcome in "collided", "false arrival":
        shares = (stopping.outcome == outcome).groupby([stopping.robot, stopping.world]).mean()
        summary[outcome.capitalize()] = [f"{100 * share:.1f}" for share in shares]
    made = {
        "table_navigation_summary": summary,
        "table_navigation": tables.outcome_table(ideal).set_index("Protocol"),
        "table_changes": _changes(changed),
        "table_cameras": tables.outcome_table(
            geometric[~geometric.robot.isin(PRESETS)].assign(change="none")
        ),
        "table_ablations": _ablations(trials[trials.model.str.startswith("ablation_")]),
        "table_checks": _checks(trials),
    }
    for world, own in stopping.groupby("world"):  # All at once overfill a page.
        made[f"table_outcomes_{world}"] = tables.outcome_table(own).set_index("Robot")
        made[f"table_outcomes_{world}"].attrs = {}  # No row is the best: each has its own task.
    made["table_cameras"] = made["table_cameras"].drop(columns="Protocol").set_index("Robot")
    made["table_navigation"].attrs = {}
    return made


def verdict_table(trials: pd.DataFrame, records: Path) -> pd.DataFrame:
    """Each experiment beside the model that it varies."""
    varied = _trials(*sorted(records.glob("verdict/*.csv")))
    usual = trials.query("model in ('cloning', 'q', 'scene_conv')")
    scores = _read(records, "prediction_scores").query("actions == 'true'")
    ssim = pd.concat([scores, varied]).groupby("model").ssim.mean().dropna()
    both = pd.concat([usual, varied]).query("protocol in ('paper', 'clutter')")
    table = tables.protocol_table(both).drop(columns="Seeds, trials")
    table.insert(0, "Seeds", both.groupby("model").seed.nunique().rename(label).astype(str))
    return table.assign(SSIM=ssim.rename(label).map("{:.3f}".format)).fillna("–")


def _with_best(trials: pd.DataFrame, records: Path) -> pd.DataFrame:
    """A baseline stands in the headline tables and charts at its best, too."""
    return pd.concat([trials, _trials(records / "verdict/own_network.csv")], ignore_index=True)


def all_tables(records: Path) -> dict[str, pd.DataFrame]:
    """Each table for which there are records."""
    trials = _trials(records / "trials.csv")
    with_best = _with_best(trials, records)
    navigation = _trials(*sorted(records.glob("navigation/*.csv")))
    shipped = navigation.query("model == 'geometric' and robot == 'ideal' and protocol in @CHARTED")
    real = _read(records, "freiburg_prediction_scores")
    real_errors = _read(records, "freiburg_action_errors")
    made = {
        "table1": tables.table1(_read(records, "action_errors")),
        "table2": tables.table2(with_best),
        "table2_two_targets": tables.table2_two_targets(trials.query("world == 'office'")),
        "table_protocols": tables.protocol_table(with_best),
        "table_prediction": tables.prediction_table(_read(records, "prediction_scores")),
        "table_freiburg_prediction": tables.prediction_table(real[real.places == "all"]),
        "table_freiburg_new_places": tables.prediction_table(real[real.places == "new"]),
        "table_freiburg_actions": tables.table1(real_errors, "real").iloc[:, :2],
        "table_comparisons": _compared(with_best, "table_comparisons"),
        "table_in_view": tables.in_view_table(trials),
        "table_verdict": verdict_table(trials, records),
        "table_summary": _means(pd.concat([with_best, shipped])),
    }
    made |= navigation_tables(navigation)
    return {name: table for name, table in made.items() if len(table)}


def _in_words(name: str) -> str:
    return name.replace("_", " ").capitalize().replace(" ms", " (ms)").replace(" mb", " (MB)")


def _rounds(rounds: pd.DataFrame) -> pd.DataFrame:
    rows = {
        measure: {
            "Ours": f"{own.ours.median():.4g}",
            "PyTorch": f"{own.baseline.median():.4g}",
            "Its fastest mode": own.baseline_mode.mode()[0],
            "Speedup": "{1:.2f} ({0:.2f}–{2:.2f})".format(*own.speedup.quantile([0, 0.5, 1])),
            "Round by round": ", ".join(own.speedup.map("{:.2f}".format)),
        }
        for measure, own in rounds.groupby("measure", sort=False)
    }
    return pd.DataFrame(rows).T.rename_axis("Measure")


def page_tables(records: Path) -> dict[str, pd.DataFrame]:
    """What only the pages show."""
    shares = _read(records, "coverage").set_index("case").rename(index=str.capitalize)
    shares.columns = ["Interval holds the rate (%)", "Equal models told apart (%)"]
    made = {"coverage": (100 * shares).map("{:.1f}".format).rename_axis("Case")}
    drives = _read(records, "wire_parity")
    links = drives.groupby("link")[["success", "collided"]].mean()
    links = links.rename(index=str.capitalize, columns=lambda name: f"{name.capitalize()} (%)")
    made["wire_parity"] = (100 * links).map("{:.0f}".format).rename_axis("Link")
    won = drives.query("success and link == 'wire'")
    made["wire_parity"]["Seconds a metre"] = ["–", f"{won.seconds.sum() / won.metres.sum():.1f}"]
    floor = _read(records, "real_floor")
    shares = {"Precision (%)": floor.right / floor.said, "Recall (%)": floor.right / floor.floor}
    floor = floor[["source", "frames", "head"]].astype(str).rename(columns=str.capitalize)
    made["real_floor"] = floor.join((100 * pd.DataFrame(shares)).map("{:.1f}".format)).set_index(
        "Source"
    )
    for path in records.glob("benchmark_*.csv"):
        table = pd.read_csv(path, dtype=str)
        if path.stem in ("benchmark_notebooks", "benchmark_one_core"):  # which have code names
            table = table.rename(columns=_in_words).map(_in_words)
        made[path.stem] = table.set_index(table.columns[0])
    return made | {"benchmark": _rounds(_read(records, "benchmark"))}


def _navigation(sample: dict[str, np.ndarray]) -> Figure:
    return pictures.grid({"Frame": sample["frames"], "Map": sample["maps"]}, [*sample["titles"]])


def _step(steps: Mapping[str, np.ndarray], number: int) -> dict[str, np.ndarray]:
    step = {key: array[number] for key, array in steps.items()}
    return step | {"title": f"{step['title']}, step {number + 1}"}


def animate(records: Path, folder: Path) -> None:
    """The README's first picture: each decision of Figure 2's drive."""
    steps, frames = dict(np.load(records / "decisions.npz")), []
    for number in range(len(steps["frame"])):
        figure = pictures.decision(_step(steps, number), font_size=9)
        figure.savefig(file := io.BytesIO(), dpi=120)
        plt.close(figure)
        frames.append(
            Image.open(file).convert("RGB").quantize(255, Image.Quantize.MAXCOVERAGE, 100)
        )
    times = [_MILLISECONDS] * (len(frames) - 1) + [_LAST_MILLISECONDS]
    frames[0].save(folder / "decisions.gif", append_images=frames[1:], duration=times, loop=0)


def all_figures(records: Path) -> dict[str, Figure]:
    """Each figure for which there are records."""
    trials, curves = _trials(records / "trials.csv"), _read(records, "curves")
    models = _with_best(trials, records).query("robot == 'ideal' and world == 'office'")
    made = {}
    for name, draw, sample in (
        ("figure1_architectures", architectures.architectures, "futures"),
        ("figure2_trajectory", pictures.trajectory, "trajectory"),
        ("imagined_futures", pictures.futures, "futures"),
        ("decision", lambda steps: pictures.decision(_step(steps, 0)), "decisions"),
        ("values_over_actions", pictures.values, "values"),
        ("failures", pictures.failures, "failures"),
        ("navigation", _navigation, "navigation"),
    ):
        if (path := records / f"{sample}.npz").exists():
            with np.load(path) as arrays:
                made[name] = draw(dict(arrays))
    made["learning_curves"] = charts.learning_curves(dict(iter(curves.groupby("model"))))
    made["success"] = charts.success_rates(models)
    made["protocols"] = charts.success_rates(models, CHARTED)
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
    names = [*made, *figures]
    for old in list(folder.glob("*.float.tex")):  # Drawn earlier, from records that are gone.
        if (name := old.name.removesuffix(".float.tex")) not in names:
            kinds = ("csv", "tex") if name.startswith("table") else ("pdf", "png")
            for path in old, *(folder / f"{name}.{kind}" for kind in kinds):
                path.unlink(missing_ok=True)
    for name, thing in (made | figures).items():
        save_float(thing, folder, name, captions.CAPTIONS[name])
    plt.close("all")
    write_file(folder / "gallery.tex", captions.gallery([*made], [*figures]).encode())
    shown = made | page_tables(records)
    for page in pages:
        write_file(page, filled(page.read_text(encoding="utf-8"), shown).encode())


if __name__ == "__main__":
    redraw(runtime.published(), runtime.published(), PAGES)
    animate(runtime.published(), runtime.published())
