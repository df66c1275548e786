"""The tables, from records of scores and trials. Brackets hold 95% intervals."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from futreg_keras.data.files import write_file
from futreg_keras.report.latex import to_latex
from futreg_keras.report.names import PROTOCOLS, in_order, label
from futreg_keras.report.statistics import ALPHA, compare, complete, interval

# Quoted from Wu, Piergiovanni and Ryoo (2018), who used a real robot.
PAPER_TABLE_1 = {
    "cloning": (21.98, 25.23),
    "q": (9.91, 8.58),
    "scene_linear": (8.46, 9.74),
    "scene_conv": (9.06, 8.35),
    "state_conv": (11.18, 21.70),
}
PAPER_TABLE_2 = {"q": (50, 44, 47), "scene_linear": (89, 67, 78), "scene_conv": (100, 94, 97)}

# For the paper's form of Table 2: a bright target and a dull one, named before any trial was run.
TWO_TARGETS, PAPER_TRIALS = ("cone", "bin"), 18
_SETTINGS = ("robot", "world", "change")
_MISSING = "–"

Cells = Callable[[pd.DataFrame], dict[str, str]]


def differing(records: pd.DataFrame) -> list[str]:
    """Which of the robot and the world differ among the records, and so must be kept apart."""
    return [key for key in _SETTINGS if key in records and len(records[key].unique()) > 1]


def _table(records: pd.DataFrame, cells: Cells, best: dict[str, str], *also: str) -> pd.DataFrame:
    """A row of `cells` for each model, robot and world; `best` has "min" or "max" for a column."""
    keys, rows = [*differing(records), *also], []
    for place, alike in (
        records.groupby(keys, sort=False, dropna=False) if keys else [((), records)]
    ):
        named = dict(zip(map(str.title, keys), place, strict=True))
        for model in in_order(alike.model):
            rows.append({"Model": label(model)} | named | cells(alike[alike.model == model]))
    table = pd.DataFrame(rows or {"Model": []}).set_index("Model").fillna(_MISSING)
    table.attrs["best"] = best
    return table


def _spread(by_seed: pd.Series, digits: int) -> str:
    spread = f" ± {by_seed.std():.{digits}f}" * (len(by_seed) > 1)
    return f"{by_seed.mean():.{digits}f}{spread}"


def _success(trials: pd.DataFrame) -> str:
    return "{:.1f} ({:.0f}–{:.0f})".format(*interval(trials))


def _amount(trials: pd.DataFrame) -> dict[str, str]:
    """The fewest that any protocol has."""
    counts = trials.groupby(["protocol", "seed"]).size()
    return {"Seeds, trials": f"{counts.groupby('protocol').size().min()} × {counts.min()}"}


def prediction_table(scores: pd.DataFrame) -> pd.DataFrame:
    """L1, PSNR and SSIM, and SSIM with another pair's action."""

    def cells(own: pd.DataFrame) -> dict[str, str]:
        true, shuffled = own[own.actions != "shuffled"], own.ssim[own.actions == "shuffled"]
        row = {"L1": f"{true.l1.mean():.3f}", "PSNR": f"{true.psnr.mean():.1f}"}
        control = f"{shuffled.mean():.3f}" if len(shuffled) else _MISSING
        return row | {"SSIM": _spread(true.ssim, 3), "SSIM, shuffled": control}

    return _table(scores, cells, {"L1": "min", "PSNR": "max", "SSIM": "max"})


def table1(errors: pd.DataFrame, source: str = "simulated") -> pd.DataFrame:
    """Errors on held-out demonstrations, beside the paper's."""
    ours = [f"cm ({source})", f"deg ({source})"]

    def cells(own: pd.DataFrame) -> dict[str, str]:
        quoted = zip(("cm", "deg"), PAPER_TABLE_1.get(own.model.iloc[0], ()), strict=False)
        row = {ours[0]: _spread(own.cm, 2), ours[1]: _spread(own.degrees, 2)}
        return row | {f"{unit} (paper)": f"{value:.2f}" for unit, value in quoted}

    return _table(errors, cells, dict.fromkeys([*ours, "cm (paper)", "deg (paper)"], "min"))


def table2(trials: pd.DataFrame) -> pd.DataFrame:
    """The `paper` protocol over all targets, beside the paper's average."""

    def cells(own: pd.DataFrame) -> dict[str, str]:
        return _amount(own) | {
            "Success (simulated)": _success(own),
            "Collided": f"{100 * own.collided.mean():.1f}",
            "Paper (real)": str(PAPER_TABLE_2.get(own.model.iloc[0], [_MISSING])[-1]),
        }

    best = {"Success (simulated)": "max", "Collided": "min", "Paper (real)": "max"}
    return _table(complete(trials).query("protocol == 'paper'"), cells, best)


def table2_two_targets(trials: pd.DataFrame) -> pd.DataFrame:
    """Table 2 in the paper's form: 18 trials of the cone and the bin, or else of the first two."""
    trials = complete(trials).query("protocol == 'paper' and trial < @PAPER_TRIALS")
    targets = in_order(trials.target, TWO_TARGETS)[:2]

    def cells(own: pd.DataFrame) -> dict[str, str]:
        rates, quoted = own.groupby("target").success.mean(), PAPER_TABLE_2.get(own.model.iloc[0])
        return {name.title(): f"{100 * rates[name]:.0f}" for name in targets if name in rates} | {
            "Both (simulated)": _success(own),
            "Paper (real)": "{2} ({0}, {1})".format(*quoted) if quoted else _MISSING,
        }

    best = dict.fromkeys([*map(str.title, targets), "Both (simulated)", "Paper (real)"], "max")
    return _table(trials[trials.target.isin(targets)], cells, best)


def in_view_table(trials: pd.DataFrame) -> pd.DataFrame:
    """The `paper` protocol, by whether the first frame shows the target."""
    if "in_view" not in trials or trials.in_view.isna().any():
        raise ValueError("Some of these trials do not say whether they began `in_view`.")
    names = {True: "Starts in view", False: "Starts out of view"}

    def cells(own: pd.DataFrame) -> dict[str, str]:
        return {names[seen]: _success(part) for seen, part in [*own.groupby("in_view")][::-1]}

    best = dict.fromkeys(names.values(), "max")
    return _table(complete(trials).query("protocol == 'paper'"), cells, best)


def protocol_table(trials: pd.DataFrame) -> pd.DataFrame:
    """Success on each protocol."""
    trials = complete(trials)
    names = {key: PROTOCOLS.get(key, key) for key in in_order(trials.protocol, PROTOCOLS)}

    def cells(own: pd.DataFrame) -> dict[str, str]:
        rates = {names[key]: _success(part) for key, part in own.groupby("protocol")}
        return _amount(own) | dict.fromkeys(names.values(), _MISSING) | rates

    return _table(trials, cells, dict.fromkeys(names.values(), "max"))


def outcome_table(trials: pd.DataFrame) -> pd.DataFrame:
    """How the trials ended, for each model, robot, world and protocol."""
    if "outcome" not in trials or trials.outcome.isna().any():
        raise ValueError("Some of these trials have no `outcome`, as in format version 1.")
    failures = ["collided", "false arrival", "out of steps"]
    failures += sorted({*trials.outcome} - {*failures, "ended well"})

    def cells(own: pd.DataFrame) -> dict[str, str]:
        shares = {key.capitalize(): f"{100 * (own.outcome == key).mean():.1f}" for key in failures}
        return _amount(own) | {"Ended well": _success(own)} | shares

    trials = complete(trials).replace({"protocol": PROTOCOLS})
    return _table(trials, cells, {"Ended well": "max"}, "protocol")


def paired(trials: pd.DataFrame, questions: Sequence[tuple[str, str, str]]) -> pd.DataFrame:
    """A paired test of each (model, other model, protocol), in each robot and world they share."""
    trials, rows = complete(trials), []
    for *models, protocol in questions:
        both = [trials[(trials.model == name) & (trials.protocol == protocol)] for name in models]
        if empty := [name for name, own in zip(models, both, strict=True) if own.empty]:
            raise ValueError(f"There are no {protocol!r} trials of {empty[0]!r}.")
        first, second = (dict(iter(own.groupby(["robot", "world"], sort=False))) for own in both)
        shared = [(first[place], second[place]) for place in first if place in second]
        for a, b in shared or [(both[0], both[1])]:  # With none shared, `compare` says why.
            lead, p = compare(a, b)
            row = {"A": label(models[0]), "B": label(models[1])}
            row |= {"robot": a.robot.iloc[0], "world": a.world.iloc[0]}
            row["Protocol"] = PROTOCOLS.get(protocol, protocol)
            row["Seeds"] = f"{a.seed.nunique()}, {b.seed.nunique()}"
            row |= {"Lead of A": f"{lead:+.1f}", "p": "<0.001" if p < 0.001 else f"{p:.3f}"}
            rows.append(row | {"Better": "cannot tell" if p >= ALPHA else "AB"[int(lead < 0)]})
    table = pd.DataFrame(rows or {"A": [], "robot": [], "world": []}).set_index("A")
    same = {"robot", "world"} - {*differing(table)}
    return table.drop(columns=same).rename(columns={"robot": "Robot", "world": "World"})


def _as_text(cell: object) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    return re.sub(r"^(?=\s*[=+\-@])(?![+-][\d.]+$)", "'", str(cell))


def save_table(table: pd.DataFrame, folder: Path, name: str) -> pd.DataFrame:
    """Write `name`.csv and `name`.tex, and hand the table back to be shown."""
    text = table.reset_index().map(_as_text).rename(columns=_as_text)
    write_file(folder / f"{name}.csv", text.to_csv(index=False).encode())
    write_file(folder / f"{name}.tex", to_latex(table).encode())
    return table
