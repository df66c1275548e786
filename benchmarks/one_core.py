"""The shipped policy's decisions and the renderer's frames, on one core, over whole trials."""

import time

import numpy as np
import pandas as pd
import psutil

psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[:1])  # before any thread starts

import futreg_keras as fk  # noqa: E402
from futreg_keras.sim import TARGETS  # noqa: E402
from futreg_keras.sim.trials import Episode, draw_trial  # noqa: E402

policy, clocks = fk.load_policy(), []
for index in range(11):
    for target in TARGETS:
        episode = Episode(draw_trial("search", target, index, seed=0))
        policy.reset()
        while not episode.done:
            start = time.perf_counter()
            frame = episode.observe()
            rendered = time.perf_counter()
            action = policy.act(frame, target)
            if index:  # The first round warms up.
                clocks.append((start, rendered, time.perf_counter()))
            episode.step(action)

render, decide = 1000 * np.diff(clocks).T
measures = {
    "steps": len(clocks),
    "decide_median_ms": np.median(decide),
    "decide_99th_percentile_ms": np.percentile(decide, 99),
    "render_median_ms": np.median(render),
}
table = pd.Series(measures, name="value").rename_axis("measure").round(2)
table.to_csv(fk.runtime.published() / "benchmark_one_core.csv")
print(table.to_string())
