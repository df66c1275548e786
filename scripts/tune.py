"""Try the same learning rates for each of the paper's models, and record figures/tuning/.

    python -m scripts.tune [MODEL ...]

Each try drives trials of a seed that is never published, and the `paper` profile holds each model's
`best` rate. The baselines train in full. Joint training, whose updates cost seven times as much, is
cut to a third.
"""

import copy
import sys
from dataclasses import replace
from functools import partial

import pandas as pd

import futreg_keras as fk
from futreg_keras.study.experiments import trials_of
from futreg_keras.study.library import LEARNED, RECIPES
from scripts.records import IMITATION, run_missing

RATES = (0.001, 0.002, 0.004)
TRIAL_SEED, TRIALS = 100, 30
SHORT = replace(IMITATION, joint_updates=IMITATION.joint_updates // 3)


def tries(name: str) -> pd.DataFrame:
    study, rows = fk.Study(IMITATION, use_saved=False), []
    for rate in RATES:
        short = copy.copy(study)
        short.profile = replace(SHORT, rates={name: rate})
        short.load = study.load  # The regressors and the value keep their whole training.
        policy, history = RECIPES[name].train(short)
        trials = trials_of(study, name, policy=policy, trials=TRIALS, seed=TRIAL_SEED)
        rows.append((name, rate, history.history["val_loss"][-1], 100 * trials.success.mean()))
        print(*rows[-1], flush=True)
    return pd.DataFrame(rows, columns=["model", "rate", "validation_loss", "success"]).round(4)


def best(records: pd.DataFrame) -> dict[str, float]:
    """Each model's rate with the most successes and, among equals, the lowest validation loss."""
    ranked = records.sort_values(["success", "validation_loss"], ascending=[False, True])
    return ranked.groupby("model").rate.first().to_dict()


if __name__ == "__main__":
    experiments = {name: partial(tries, name) for name in LEARNED}
    run_missing(experiments, sys.argv[1:], fk.runtime.published() / "tuning")
