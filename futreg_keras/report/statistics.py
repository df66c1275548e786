"""Intervals and paired tests that count the luck of trials, of rooms and of training seeds."""

import numpy as np
import pandas as pd
from scipy import optimize, stats

ALPHA = 0.05
_TRIAL = ["protocol", "robot", "world", "change", "trial_seed", "room", "target", "trial"]
_VERSION_1_TRIALS_PER_ROOM = 5


def complete(trials: pd.DataFrame) -> pd.DataFrame:
    """Each trial once, with the settings that rows of format version 1 leave unsaid."""
    rooms = (1 + trials.trial // _VERSION_1_TRIALS_PER_ROOM) * (trials.protocol == "new_room")
    unsaid = {"seed": 0, "trial_seed": 0, "robot": "ideal", "world": "office", "room": rooms}
    unsaid["change"] = "none"
    trials = trials.assign(**{key: trials.get(key, value) for key, value in unsaid.items()})
    trials = trials.reset_index(drop=True).fillna(unsaid | {"room": rooms.reset_index(drop=True)})
    trials = trials.astype({"model": str, "success": bool}).drop_duplicates()
    if len(twice := trials.model[trials.duplicated(["model", "seed", *_TRIAL])]):
        raise ValueError(f"{twice.iloc[0]!r} has two results for one trial. Name each model apart.")
    return trials


def _rates(trials: pd.DataFrame, unit: str | list[str]) -> pd.Series:
    return trials.groupby(unit).success.mean()


def _by_unit(trials: pd.DataFrame) -> pd.Series:
    """The rate in each thing that was drawn independently: a room or, in one room, a trial."""
    return _rates(trials, "room" if trials.room.nunique() > 1 else _TRIAL)


def _margin(samples: list[pd.Series], alpha: float) -> float:
    """The root of the summed squares of each sample's own t margin (Banerjee's rule)."""
    margins = [stats.t.isf(alpha / 2, len(one) - 1) * one.sem() for one in samples if len(one) > 1]
    return float(np.linalg.norm(margins))


def interval(trials: pd.DataFrame) -> tuple[float, float, float]:
    """One model's success rate and its 95% interval, in percent.

    It is Wilson's interval for as many independent trials as would give the margin that is seen
    among rooms (or trials) and among training seeds. One seed cannot show the luck of training.
    """
    trials = complete(trials)
    rate, units, z = trials.success.mean(), _by_unit(trials), stats.norm.isf(ALPHA / 2)
    count = len(units)  # Equal results do not show that a room's trials are independent.
    if 0 < rate < 1 and count > 1:
        seen = (_margin([units, _rates(trials, "seed")], ALPHA) / z) ** 2 / (rate * (1 - rate))
        # A few rooms may miss the rare bad one, so allow for one that is all or nothing.
        count = min(1 / (seen + 1 / count**2), len(_rates(trials, _TRIAL)))
    pull = z**2 / count
    half = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = np.clip((rate + pull / 2 + np.array([-half, half])) / (1 + pull), 0, 1)
    return 100 * rate, 100 * low, 100 * high


def compare(first: pd.DataFrame, second: pd.DataFrame) -> tuple[float, float]:
    """The first model's lead on the same trials, in percentage points, and its two-sided p."""
    first, second = complete(first), complete(second)
    met = [set(own[_TRIAL].itertuples(index=False)) for own in (first, second)]
    if met[0] != met[1]:
        differ = [key for key in _TRIAL if set(first[key]) != set(second[key])] or ["trial"]
        raise ValueError(
            f"A paired test needs the same trials, but those of {first.model.iloc[0]!r} and "
            f"{second.model.iloc[0]!r} differ in: {', '.join(differ)}."
        )
    leads, lead = _by_unit(first) - _by_unit(second), first.success.mean() - second.success.mean()
    samples = [leads, _rates(first, "seed"), _rates(second, "seed")]
    # No exact test could give less than this from so few rooms or trials that differ.
    least = max(2.0 ** (1 - int((leads.abs() > 1e-9).sum())), 1e-9)
    if least >= 1 or _margin(samples, least) <= abs(lead):
        return 100 * lead, min(least, 1.0)
    return 100 * lead, optimize.brentq(lambda p: _margin(samples, p) - abs(lead), least, 1)
