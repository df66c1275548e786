"""Add the true futures and the training labels to published samples that were stored without them.

Both follow from the poses of the held-out demonstrations, which the simulator makes again exactly.
"""

from pathlib import Path

import numpy as np

from futreg_keras import runtime
from futreg_keras.body import IDEAL
from futreg_keras.data.files import staged
from futreg_keras.data.images import crop_resize
from futreg_keras.data.labels import cost, make_examples
from futreg_keras.data.run import Run
from futreg_keras.poses import compose
from futreg_keras.sim.camera import render
from futreg_keras.sim.recorder import demonstration_path

HELD_OUT = range(32, 36)  # of the `paper` profile's demonstrations of each target
RENDERED_SIZE = 128


def find(target, action):
    """The scene, the pose and the waypoint at which the expert took exactly this action."""
    for index in HELD_OUT:
        scene, poses = demonstration_path(target, index, seed=0)
        run = Run(np.zeros((len(poses), 1, 1, 3), np.uint8), np.array(poses))
        examples = make_examples({target: [run]}, IDEAL)
        for row in np.flatnonzero(np.abs(examples.actions - action).max(axis=1) < 1e-9):
            return scene, poses[row], examples.waypoints[row]
    raise ValueError(f"No held-out demonstration of {target} has the action {action}.")


def save(path: Path, sample):
    with staged(path) as draft:
        np.savez_compressed(draft, **sample)


def main():
    paths = [runtime.published() / f"{name}.npz" for name in ("values", "futures")]
    values, futures = (dict(np.load(path)) for path in paths)
    if "labels" in values and "truth" in futures:
        return
    scenes, poses, waypoints = zip(*map(find, values["targets"], values["expert"]), strict=True)
    values["labels"] = cost(np.array(waypoints), values["candidates"]).argmin(axis=1)

    # The futures are imagined from the first of those frames.
    now, *futures["truth"] = (
        crop_resize(render(scenes[0], pose, size=RENDERED_SIZE), len(futures["frame"]))
        for pose in (poses[0], *compose(poses[0], futures["actions"]))
    )
    if (error := np.abs(now.astype(int) - futures["frame"]).mean()) > 0.5:
        raise ValueError(f"The stored frame is not rendered again: it is {error:.1f} levels off.")
    print(f"The stored frame is rendered again to {error:.3f} levels of 255.")
    for path, sample in zip(paths, (values, futures), strict=True):
        save(path, sample)


if __name__ == "__main__":
    main()
