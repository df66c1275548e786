"""The tables, from records of scores and trials, and their CSV and LaTeX files."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from scipy.stats import binomtest

from futreg_keras.data.files import write_file
from futreg_keras.report.style import NAMES, label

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
PROTOCOLS = ("paper", "self_stop", "search", "clutter", "new_room")
_MISSING = "–"


def wilson(trials: pd.DataFrame) -> tuple[float, float, float]:
    """The success rate and its Wilson 95% interval, in percent.

    Training seeds meet the same trials, so more seeds do not count as more trials.
    """
    rate, count = trials.success.mean(), len(trials) // trials.seed.nunique()
    low, high = binomtest(round(rate * count), count).proportion_ci(method="wilson")
    return 100 * rate, 100 * low, 100 * high


def _spread(by_seed: pd.Series, digits: int) -> str:
    """The mean over training seeds and, if there are several, their standard deviation."""
    spread = f" ± {by_seed.std():.{digits}f}" * (len(by_seed) > 1)
    return f"{by_seed.mean():.{digits}f}{spread}"


def _with_interval(trials: pd.DataFrame) -> str:
    _, low, high = wilson(trials)
    return f"{_spread(100 * trials.groupby('seed').success.mean(), 1)} ({low:.0f}–{high:.0f})"


def _finish(rows: dict[str, dict[str, str]]) -> pd.DataFrame:
    """In the usual order of the models, under their full names."""
    order = [key for key in NAMES if key in rows] + [key for key in rows if key not in NAMES]
    table = pd.DataFrame([rows[key] for key in order], [label(key) for key in order])
    return table.fillna(_MISSING).rename_axis("Model")


def _models(trials: pd.DataFrame, protocol: str) -> dict[str, pd.DataFrame]:
    aside = trials.model.str.startswith(("ablation_", "demonstrations_"))
    return dict(iter(trials[(trials.protocol == protocol) & ~aside].groupby("model", sort=False)))


def prediction_table(scores: pd.DataFrame) -> pd.DataFrame:
    """L1, PSNR and SSIM, with the true action and with another pair's."""
    rows: dict[str, dict[str, str]] = {}
    for (model, actions), own in scores.groupby(["model", "actions"], sort=False):
        note = ", shuffled" * (actions == "shuffled")
        cells = {"L1": f"{own.l1.mean():.3f}", "PSNR": f"{own.psnr.mean():.1f}"}
        cells["SSIM"] = _spread(own.ssim, 3)
        rows.setdefault(model, {}).update({key + note: text for key, text in cells.items()})
    return _finish(rows)


def table1(errors: pd.DataFrame, source: str = "simulated") -> pd.DataFrame:
    """Errors on held-out demonstrations, beside the paper's."""
    rows = {}
    for model, own in errors.groupby("model", sort=False):
        rows[model] = {
            f"cm ({source})": _spread(own.cm, 2),
            f"deg ({source})": _spread(own.degrees, 2),
        }
        for unit, value in zip(("cm", "deg"), PAPER_TABLE_1.get(model, ()), strict=False):
            rows[model][f"{unit} (paper)"] = f"{value:.2f}"
    return _finish(rows)


def table2(trials: pd.DataFrame) -> pd.DataFrame:
    """The `paper` protocol over all targets, beside the paper's average."""
    rows = {}
    for model, own in _models(trials, "paper").items():
        rows[model] = {
            "Seeds": str(own.seed.nunique()),
            "Trials": str(len(own) // own.seed.nunique()),
            "Success % (simulated)": _with_interval(own),
            "Collisions %": f"{100 * own.collided.mean():.1f}",
            "Paper % (real)": str(PAPER_TABLE_2.get(model, [_MISSING])[-1]),
        }
    return _finish(rows)


def table2_two_targets(trials: pd.DataFrame) -> pd.DataFrame:
    """Table 2 in the paper's form: the first 18 trials of two targets."""
    rows = {}
    for model, own in _models(trials, "paper").items():
        own = own[own.target.isin(TWO_TARGETS) & (own.trial < PAPER_TRIALS)]
        rates = 100 * own.groupby("target").success.mean()
        rows[model] = {f"{target.title()} %": f"{rates[target]:.0f}" for target in TWO_TARGETS}
        rows[model]["Average % (simulated)"] = _with_interval(own)
        if model in PAPER_TABLE_2:
            rows[model]["Paper % (real)"] = "{}, {}; average {}".format(*PAPER_TABLE_2[model])
    return _finish(rows)


def protocol_table(trials: pd.DataFrame, ablations: bool = False) -> pd.DataFrame:
    """Simulated success in percent on each protocol, for the models or for the ablations."""
    wanted = trials.model.isin(trials.model[trials.protocol == "search"])
    wanted &= trials.model.str.startswith("ablation_") == ablations
    rows: dict[str, dict[str, str]] = {}
    for (model, protocol), own in trials[wanted].groupby(["model", "protocol"]):
        rows.setdefault(model, {})[protocol] = _with_interval(own)
    table = _finish(rows)
    return table[[protocol for protocol in PROTOCOLS if protocol in table]]


def paired(trials: pd.DataFrame, questions: Sequence[tuple[str, str, str]]) -> pd.DataFrame:
    """For each (model, other model, protocol): an exact sign test over their common trials.

    A trial goes to the model that won it with more training seeds; with one seed, that is
    McNemar's test. A verdict also needs the same model to be ahead with every seed.
    """
    outcomes = trials.set_index(["model", "protocol", "seed", "target", "trial"]).success
    outcomes = outcomes.astype(int).sort_index()
    rows = []
    for first, second, protocol in questions:
        lead = (outcomes[first, protocol] - outcomes[second, protocol]).dropna()
        by_trial, by_seed = (lead.groupby(keys).sum() for keys in (["target", "trial"], "seed"))
        wins, losses = int((by_trial > 0).sum()), int((by_trial < 0).sum())
        p = binomtest(wins, wins + losses).pvalue if wins + losses else 1.0
        verdict = "A is better" if wins > losses else "B is better"
        if p >= 0.05 or (by_seed * (wins - losses) <= 0).any():
            verdict = "cannot tell"
        seeds = f"{(by_seed > 0).sum()} of {len(by_seed)}"
        rows.append(
            (label(first), label(second), protocol, wins, losses, f"{p:.2g}", seeds, verdict)
        )
    columns = ["A", "B", "Protocol", "Trials to A", "Trials to B", "p", "Seeds to A", "Verdict"]
    return pd.DataFrame(rows, columns=columns).set_index("A")


_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "–": "--",
    "±": r"$\pm$",
    "\n": " ",
}


def to_latex(table: pd.DataFrame) -> str:
    """A booktabs `tabular` in which every cell stays text."""
    table = table.reset_index()
    header, *body = (
        " & ".join(str(cell).translate(str.maketrans(_ESCAPES)) for cell in row) + r" \\"
        for row in [table.columns, *table.to_numpy()]
    )
    begin = r"\begin{tabular}{l" + "r" * (table.shape[1] - 1) + "}"
    lines = [begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def save_table(table: pd.DataFrame, folder: Path, name: str) -> pd.DataFrame:
    """Write `name`.csv and `name`.tex, and hand the table back to be shown."""
    write_file(folder / f"{name}.csv", table.to_csv().encode())
    write_file(folder / f"{name}.tex", to_latex(table).encode())
    return table
