"""`futreg train` and `futreg check` on the usual data set, from a cold cache."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import futreg_keras as fk
from futreg_keras.data.readers import write_run
from futreg_keras.sim.cached import usual_dataset

ROBOT = "turtlebot3"
KEYS = ("radius", "camera_height", "camera_ahead", "camera_pitch", "field_of_view")

dataset, rows = usual_dataset(ROBOT), []
with tempfile.TemporaryDirectory() as scratch:
    data, policy = Path(scratch, "data"), Path(scratch, "policy")

    def write(group, runs):
        for run in runs:
            write_run(data / group / run.name, run)

    def timed(name, *arguments):
        started = time.perf_counter()
        command = [sys.executable, "-m", "futreg_keras.cli", *arguments]
        subprocess.run(command, env=os.environ | {"FUTREG_WORKSPACE": scratch})
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
        rows.append((name, round(time.perf_counter() - started), round(peak)))

    write("exploration", dataset.exploration)
    *first, last = dataset.targets
    for target in first:
        write(f"expert/{target}", dataset.expert[target])
    (data / "robot.toml").write_text("".join(f"{k} = {getattr(dataset.robot, k)}\n" for k in KEYS))
    timed("train", "train", data, "--out", f"{policy}-first")
    write(f"expert/{last}", dataset.expert[last])
    timed("add_a_target", "train", data, "--out", policy)
    timed("check", "check", policy, data)

table = pd.DataFrame(rows, columns=["command", "seconds", "peak_memory_so_far_mb"])
table.to_csv(fk.runtime.published() / "benchmark_commands.csv", index=False)
print(table.to_string(index=False))
