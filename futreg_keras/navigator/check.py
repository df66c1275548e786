"""Is a policy fit to drive? It is replayed on held-out runs, and scored by their poses."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from tqdm import tqdm

from futreg_keras.data.dataset import Dataset
from futreg_keras.data.lens import are_alike
from futreg_keras.navigator.calibration import calibrate
from futreg_keras.navigator.floor_views import driven_over
from futreg_keras.navigator.pictures import overlay
from futreg_keras.navigator.places import Places
from futreg_keras.navigator.target_views import Demonstrations
from futreg_keras.navigator.training import FEWEST_TO_HOLD_OUT, split
from futreg_keras.pinhole import Camera, centres
from futreg_keras.policy import Policy
from futreg_keras.policy.inference import Arrays
from futreg_keras.poses import relative, wrap

_SPACING = 0.12  # metres, or as much in turns, between replayed frames
_MOST_FRAMES, _PICTURES = 120, 6  # of one group of runs
_FLOOR_METRES, _SIGHT_METRES, _CLOSE_METRES = 1.5, 3.0, 1.0
_MOST_BLIND = 1.2  # metres
_SIGHTED, _SURE = 0.0, 1.0  # logits
_SAME_BEARING, _STOP_SLACK = np.radians(12), 0.17
_MORE_RUNS = "Record more demonstrations of it, from other sides and in other places."
_ENDINGS = "End each demonstration at `stop_distance` from its centre, facing it, and record more."
_MORE_FLOOR = (
    "Record more exploration on this floor and in this light, close past walls and things."
)


class Limit(NamedTuple):
    """For the mean over all groups of runs, and for each. A group may be a single run."""

    mean: float
    each: float
    is_least: bool
    advice: str


LIMITS = {
    "found %": Limit(70, 30, True, _MORE_RUNS),
    "false sightings %": Limit(5, 15, False, "Record more, with what it is mistaken for in view."),
    "bearing error °": Limit(5, 8, False, _ENDINGS),
    "range error %": Limit(20, 35, False, _ENDINGS),
    "would stop %": Limit(70, 0, True, _ENDINGS),
    "floor seen %": Limit(90, 75, True, _MORE_FLOOR),
    "false floor %": Limit(8, 15, False, _MORE_FLOOR),
}


@dataclass(frozen=True)
class Verdict:
    """A row of `scores` and a few `pictures` for each group of runs. No `problems` is a pass.

    `advice` is for the groups that pass, but would fail if all were like them.
    """

    scores: pd.DataFrame
    problems: list[str]
    advice: list[str]
    pictures: dict[str, list[Image.Image]]


def _replay(policy: Policy, places: Places, target: str) -> Iterator[tuple[int, Arrays]]:
    """Decisions along the runs, with the memory moved by the recorded steps and not its own."""
    count = int(np.clip(places.motion.sum() / _SPACING, 1, _MOST_FRAMES))
    last = -1
    for row in np.union1d(places.spread(count), places.ends - 1).astype(int):
        if last < 0 or places.ends[last] != places.ends[row]:
            policy.reset()
            last = row
        moved = relative(places.poses[last], places.poses[row])
        yield (last := row), policy.decide(places.frames[row], target, moved)


def _floor_scores(
    policy: Policy, camera: Camera, places: Places, row: int, floor: np.ndarray
) -> dict:
    path = places.path(row, camera.floor_depth(1.0) + _FLOOR_METRES)
    driven = floor[driven_over(path, camera, policy.robot.radius or 0.1, floor.shape)] > 0
    # Just above the horizon: what stands there also stands on the floor, in the robot's way.
    above = floor[abs(centres(len(floor)) - camera.horizon + 0.2) < 0.15] > 0
    shares = {"floor seen %": driven, "false floor %": above}
    return {name: 100 * cells.mean() for name, cells in shares.items() if cells.size}


def _errors(seen: np.ndarray, goal: np.ndarray) -> tuple[float, float]:
    """Radians of bearing, and the share of the distance."""
    bearing = wrap(np.arctan2(seen[1], seen[0]) - np.arctan2(goal[1], goal[0]))
    return abs(float(bearing)), abs(np.hypot(*seen[:2]) / np.hypot(*goal) - 1)


def _target_scores(shown: Demonstrations, row: int, decision: Arrays) -> dict:
    goal, sighting = shown.goals[row], decision["sighting"]
    bearing, ranging = _errors(sighting, goal)
    scores = {"false sightings %": 100 * (sighting[2] > _SURE and bearing > 2 * _SAME_BEARING)}
    in_view = abs(shown.columns[row]) < 0.9 and 0 < shown.depths[row] < _SIGHT_METRES
    if in_view and not shown.may_be_hidden(row):
        scores["found %"] = 100 * (sighting[2] > _SIGHTED and bearing < _SAME_BEARING)
        if scores["found %"]:
            scores |= {"bearing error °": np.degrees(bearing), "range error %": 100 * ranging}
    if row == shown.ends[row] - 1:
        miss = np.hypot(*(decision["goal"][:2] - goal))
        scores["would stop %"] = 100 * (sighting[2] > _SURE and miss < _STOP_SLACK)
    return scores


def _mistaken_for(policy: Policy, shown: Demonstrations, target: str) -> list[str]:
    """The other names under which it would arrive at the end of most of these demonstrations."""

    def arrives(name: str, row: int) -> bool:
        policy.reset()
        sighting = policy.decide(shown.frames[row], name)["sighting"]
        return (
            sighting[2] > _SURE
            and np.hypot(*sighting[:2]) < shown.stop_distance + _CLOSE_METRES / 2
        )

    others, ends = [name for name in policy.targets if name != target], np.unique(shown.ends) - 1
    return [name for name in others if np.mean([arrives(name, row) for row in ends]) > 0.5]


def _misses(scores: pd.DataFrame, which: str) -> dict[tuple[str, str], str]:
    """A sentence for each score that is beyond its "mean" limit, or its "each" one."""
    misses = {}
    for (group, name), score in scores.stack().items():
        limit, is_least = getattr(LIMITS[name], which), LIMITS[name].is_least
        if score < limit if is_least else score > limit:
            wanted = f"{'at least' if is_least else 'at most'} {limit}"
            misses[group, name] = (
                f"{group}: {name} is {score:.0f}, not {wanted}. {LIMITS[name].advice}"
            )
    return misses


def check(policy: Policy, dataset: Dataset, calibrated: bool = False) -> Verdict:
    """Score `policy` on the runs of `dataset` (with whole frames) that training holds out.

    `calibrated` says that training has just compared its camera with this data set's pictures.
    """
    if (camera := policy.camera) is None:
        problem = "It does not keep to seen floor. Use `futreg train`, or `with_guard`."
        return Verdict(pd.DataFrame(), [problem], [], {})
    if not are_alike(policy.robot.lens, dataset.robot.lens):
        problem = "It was trained for another lens than these recordings have. Train it again."
        return Verdict(pd.DataFrame(), [problem], [], {})
    policy = policy.without_lens()
    held_out, finds = split(dataset)[1], "sighting" in policy.network.output
    problems = [] if calibrated else calibrate(dataset.exploration, policy.robot)[1]
    if (blind := camera.floor_depth(1.0)) > _MOST_BLIND:
        problems.append(
            f"The camera sees no floor for {blind:.1f} m ahead, so it cannot tell that the way is "
            "free. Tilt it down or lower it, and record again."
        )
    groups = {"exploration": Places(held_out.exploration)} if held_out.exploration else {}
    if not groups:
        problems.append("No exploration is held out. Put a run in held_out/exploration/.")
    for target in policy.targets:
        if runs := held_out.expert.get(target):
            groups[f"expert/{target}"] = Demonstrations(runs, camera, policy.robot.stop_distance)
        else:
            problems.append(
                f"No demonstration of {target!r} is held out, so it cannot be checked. "
                f"Record at least {FEWEST_TO_HOLD_OUT}; eight are better."
            )

    scores, pictures = {}, {}
    for group, places in tqdm(groups.items(), "Checking", leave=False):
        target = group.removeprefix("expert/") if group != "exploration" else policy.targets[0]
        replay, rows = list(_replay(policy, places, target)), []
        for row, decision in replay:
            rows.append(_floor_scores(policy, camera, places, row, decision["floor"]))
            if finds and isinstance(places, Demonstrations):
                rows[-1] |= _target_scores(places, row, decision)
        scores[group] = pd.DataFrame(rows, columns=[*LIMITS], dtype=float).mean()
        chosen = (replay[int(i)] for i in np.linspace(0, len(replay) - 1, _PICTURES))
        pictures[group] = [overlay(policy, places.frames[row], one) for row, one in chosen]
        if finds and isinstance(places, Demonstrations):
            if names := _mistaken_for(policy, places, target):
                problems.append(f"It would stop at {target!r} when sent to {names}. {_MORE_RUNS}")
            if np.isnan(scores[group]["found %"]):
                problems.append(f"{group}: no held-out frame has it in plain view. {_ENDINGS}")
    policy.reset()
    table = pd.DataFrame(scores, [*LIMITS]).T.rename_axis("runs")
    failed = _misses(table, "each")
    advice = [text for key, text in _misses(table, "mean").items() if key not in failed]
    failed |= _misses(table.mean().to_frame("all runs").T, "mean")
    return Verdict(table.round(1), [*problems, *failed.values()], advice, pictures)
