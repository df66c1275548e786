"""The `paper` profile's five models and both tables, for one training seed, from a cold cache.

python benchmarks/paper.py [SEED] [EMPTY_WORKSPACE]
"""

import os
import sys
import tempfile
import time

import pandas as pd

import futreg_keras as fk
from futreg_keras.study import evaluation, experiments
from futreg_keras.study.library import PAPER_MODELS

with tempfile.TemporaryDirectory() as scratch:
    os.environ["FUTREG_WORKSPACE"] = sys.argv[2] if sys.argv[2:] else scratch
    clock = [time.perf_counter()]
    study = fk.Study("paper", seed=int(sys.argv[1]) if sys.argv[1:] else 0)
    clock.append(time.perf_counter())
    policies = {name: study.policy(name) for name in PAPER_MODELS}
    clock.append(time.perf_counter())
    evaluation.action_errors(study, policies)
    clock.append(time.perf_counter())
    for name in (*policies, "scene_conv_wrong_name", *experiments.CONTROLS):
        experiments.trials_of(study, name)
    clock.append(time.perf_counter())

stages = ["Simulating the data", "Training the five models", "Table 1", "Table 2", "All"]
seconds = [*pd.Series(clock).diff()[1:], clock[-1] - clock[0]]
table = pd.DataFrame({"Stage": stages, "Minutes": seconds}).eval("Minutes = Minutes / 60").round(1)
table.to_csv(fk.runtime.published() / "benchmark_paper.csv", index=False)
print(table.to_string(index=False))
