"""How often the intervals hold the true rate, and equal models are told apart, in simulation.

A trial's log odds are a mean, plus a normal effect of its training seed and one of its room (or of
the trial itself, in one room). The result is figures/coverage.csv.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from futreg_keras import runtime
from futreg_keras.report.statistics import ALPHA, compare, interval

TRIALS, REPEATS = 350, 500


class Case(NamedTuple):
    seeds: int
    rooms: int
    mean: float
    seed_effect: float
    room_effect: float


CASES = {
    "three seeds": Case(3, 1, 2, 0.5, 1),
    "three seeds, near 100%": Case(3, 1, 7, 0.5, 1),
    "three seeds, ten rooms": Case(3, 10, -1, 0.3, 1.5),
    "three seeds, ten rooms, a rare bad room": Case(3, 10, 6, 0.3, 2.5),
    "two seeds": Case(2, 1, 2, 0.5, 1),
    "one seed": Case(1, 1, 2, 0, 1),
    "one seed, near 0%": Case(1, 1, -6.5, 0, 1),
    "one seed, ten rooms": Case(1, 10, 0, 0, 1.5),
    "one seed, ten rooms, near 100%": Case(1, 10, 6, 0, 1),
    "one seed, though seeds matter": Case(1, 1, 2, 0.5, 1),
}


def _trials(case: Case, rng: np.random.Generator) -> pd.DataFrame:
    """One model, with its own rooms that it finds hard."""
    seed, trial = np.divmod(np.arange(case.seeds * TRIALS), TRIALS)
    room = trial % case.rooms
    odds = case.mean + rng.normal(0, case.seed_effect, case.seeds)[seed]
    odds += rng.normal(0, case.room_effect, TRIALS)[room if case.rooms > 1 else trial]
    columns = {
        "seed": seed,
        "trial": trial,
        "room": room,
        "success": rng.random(len(odds)) < expit(odds),
    }
    return pd.DataFrame(columns).assign(model="", protocol="", target="")


def covered(case: Case, repeats: int) -> float:
    rng = np.random.default_rng(0)
    effects = rng.normal(0, np.hypot(case.seed_effect, case.room_effect), 1_000_000)
    truth = 100 * expit(case.mean + effects).mean()
    _, low, high = np.transpose([interval(_trials(case, rng)) for _ in range(repeats)])
    return float(np.mean((low <= truth) & (truth <= high)))


def told_apart(case: Case, repeats: int) -> float:
    rng = np.random.default_rng(1)
    tests = [compare(_trials(case, rng), _trials(case, rng)) for _ in range(repeats)]
    return float(np.mean([p < ALPHA for _, p in tests]))


if __name__ == "__main__":
    rows = [
        (name, covered(case, REPEATS), told_apart(case, REPEATS)) for name, case in CASES.items()
    ]
    table = pd.DataFrame(rows, columns=["case", "covered", "told_apart"])
    table.to_csv(runtime.published() / "coverage.csv", index=False)
    print(table)
