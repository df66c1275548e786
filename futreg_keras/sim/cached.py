"""Simulated data sets, each run recorded once and kept while its code and settings last."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice, product
from typing import Any

import mujoco
import pandas as pd
from tqdm import tqdm

from futreg_keras import runtime
from futreg_keras.data.cache import cached, digest
from futreg_keras.data.cached_runs import cached_run
from futreg_keras.data.dataset import Dataset
from futreg_keras.data.run import Run
from futreg_keras.sim import recorder, trials
from futreg_keras.sim.world import AnyRobot, AnyWorld, as_world, simulated_robot

_SIMULATOR = (mujoco.__version__, sys.modules[__name__])


def simulated_dataset(
    robot: AnyRobot,
    world: AnyWorld = None,
    exploration_runs: int = 9,
    exploration_steps: int = 800,
    demonstrations: int = 8,
    size: int | str = 64,
    seed: int = 0,
) -> Dataset:
    """Runs of `exploration_steps` frames at 10 Hz, and `demonstrations` runs to each target.

    `size` is the side of each frame's central square, or "whole".
    """
    robot, room = simulated_robot(robot), as_world(world)
    if size != "whole" and (isinstance(size, str) or size < 1):
        raise ValueError(f'`size` must be a number of pixels or "whole". Received: {size!r}')
    if min(exploration_runs, exploration_steps) < 1 or demonstrations < 0:
        raise ValueError(
            "A data set needs some exploration, and no amount may be negative. Received: "
            f"{exploration_runs=}, {exploration_steps=}, {demonstrations=}"
        )
    # No run depends on which objects are targets, nor on where the world's folder is.
    common = digest(_SIMULATOR, robot, replace(room, targets=(), folder=None), size, seed)

    def record(job: tuple[Callable[..., recorder.Drive], int, dict[str, Any]]) -> Run:
        path, index, which = job
        drive = partial(path, index=index, seed=seed, robot=robot, room=room, **which)
        return cached_run(
            "simulated",
            (common, index, which),
            lambda: recorder.film(drive(), robot, size, f"run{index:02}"),
        )

    names = room.targets if demonstrations else ()
    wander: dict[str, Any] = {"steps": exploration_steps}
    jobs: list[Any] = [(recorder.exploration_path, i, wander) for i in range(exploration_runs)]
    jobs += [
        (recorder.demonstration_path, index, {"target": name})
        for name, index in product(names, range(demonstrations))
    ]
    with ThreadPoolExecutor(runtime.threads()) as pool:
        # A window system wants its contexts made on the main thread.
        each = pool.map if os.environ.get("MUJOCO_GL") == "egl" else map
        runs = iter([*tqdm(each(record, jobs), "Recording", len(jobs), unit="run", delay=2)])
    exploration = [*islice(runs, exploration_runs)]
    demonstrated = {name: [*islice(runs, demonstrations)] for name in names}
    return Dataset(exploration, demonstrated, robot=robot)


def usual_dataset(robot: AnyRobot, world: AnyWorld = None, demonstrations: int = 8) -> Dataset:
    """Twelve minutes of exploration and some demonstrations of each target, in whole frames."""
    return simulated_dataset(robot, world, demonstrations=demonstrations, size="whole")


def judged(play: trials.Player, identity: Any, **settings: Any) -> pd.DataFrame:
    """`judge(play, **settings)`, where `identity` holds all that decides how `play` plays."""
    folder = cached(
        "trials",
        (identity, settings, _SIMULATOR),
        lambda draft: trials.judge(play, **settings).to_csv(draft / "trials.csv", index=False),
    )
    # A target may be called "007" or "NA".
    as_text = {"dtype": {"target": str}, "keep_default_na": False, "na_values": ""}
    return pd.read_csv(folder / "trials.csv", **as_text)
