"""Reading a data set, `futreg train` and `futreg check`, on the usual one and on ten times it.

python benchmarks/commands.py [TIMES ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import futreg_keras as fk
from futreg_keras.data.readers import write_run
from futreg_keras.sim.cached import usual_dataset

ROBOT = "turtlebot3"
KEYS = ("radius", "camera_height", "camera_ahead", "camera_pitch", "field_of_view")
READ = (
    "import sys; from futreg_keras.data.dataset import cached_dataset as f; f(sys.argv[1], 'whole')"
)
FUTREG = ("-m", "futreg_keras.cli")
# A small process in between, since a child's peak memory begins as its parent's.
METER = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], stdout=sys.stderr, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write(folder, runs, copies):
    """Each copy is a little darker and somewhere else, so that none is taken for a backup."""

    def write_copy(run, copy):
        frames = np.maximum(run.frames, np.uint8(copy)) - np.uint8(copy)
        moved = replace(run, frames=frames, poses=run.poses + (copy, 0, 0))
        write_run(folder / f"{run.name}-{copy}", moved)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write_copy, runs * copies, np.repeat(range(copies), len(runs))))


def timed(workspace, *arguments):
    """Seconds, and the most memory that the command held."""
    started, environment = time.perf_counter(), os.environ | {"FUTREG_WORKSPACE": workspace}
    kilobytes = subprocess.check_output([sys.executable, "-c", METER, *arguments], env=environment)
    return f"{time.perf_counter() - started:.0f} s, {int(kilobytes) / 1e6:.1f} GB"


def measure(dataset, copies):
    with tempfile.TemporaryDirectory() as scratch:
        data, policy = Path(scratch, "data"), Path(scratch, "policy")
        *first, last = dataset.targets
        write(data / "exploration", dataset.exploration, copies)
        for target in first:
            write(data / "expert" / target, dataset.expert[target], copies)
        settings = [f"{key} = {getattr(dataset.robot, key)}\n" for key in KEYS]
        (data / "robot.toml").write_text("".join(settings))
        times = {"Reading it for the first time": timed(scratch, "-c", READ, data)}
        times["Reading it again"] = timed(scratch, "-c", READ, data)
        times["Training, once it is read"] = timed(
            scratch, *FUTREG, "train", data, "--out", f"{policy}-first"
        )
        write(data / "expert" / last, dataset.expert[last], copies)
        times["The same, with a target added"] = timed(
            scratch, *FUTREG, "train", data, "--out", policy
        )
        times["The check alone"] = timed(scratch, *FUTREG, "check", policy, data)
        print(times, flush=True)
        return times


usual = usual_dataset(ROBOT)
sizes = [*map(int, sys.argv[1:])] or [1, 10]
table = pd.DataFrame({f"{copies} × the usual data set": measure(usual, copies) for copies in sizes})
table.rename_axis("Command").to_csv(fk.runtime.published() / "benchmark_commands.csv")
print(table.to_string())
