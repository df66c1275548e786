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
from futreg_keras.navigator.evidence import driven_over, raised
from futreg_keras.navigator.occupancy import CELL
from futreg_keras.navigator.pictures import in_map, overlay
from futreg_keras.navigator.places import Places
from futreg_keras.navigator.target_views import Demonstrations
from futreg_keras.navigator.training import FEWEST_TO_HOLD_OUT, split
from futreg_keras.pinhole import Camera, centres
from futreg_keras.policy import Policy
from futreg_keras.policy.inference import Arrays
from futreg_keras.poses import compose, relative, wrap

_SPACING = 0.12  # metres, or as much in turns, between replayed frames
_MOST_FRAMES, _PICTURES = 120, 6  # of one group of runs
_FLOOR_METRES, _SIGHT_METRES, _CLOSE_METRES = 1.5, 3.0, 1.0
_FEWEST_CELLS = 50  # A share of fewer, in all the frames of a group, says nothing.
_MOST_BLIND = 1.2  # metres
_SIGHTED, _SURE = 0.0, 1.0  # logits
_SAME_BEARING, _STOP_SLACK = np.radians(12), 0.17
_MORE_RUNS = "Record more demonstrations of it, from other sides and in other places."
_ENDINGS = "End each demonstration at `stop_distance` from its centre, facing it, and record more."
_FLOOR = "See the report's pictures. Measure the camera again, and light the floor better."
_GUARD = "Its guard lets it leave the floor that it has seen. Give it a margin."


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
    "floor seen %": Limit(90, 75, True, _FLOOR),
    "false floor %": Limit(25, 45, False, _FLOOR),
    "floor above horizon %": Limit(8, 15, False, _FLOOR),
    "unguarded %": Limit(0, 0, False, _GUARD),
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


class _Moment(NamedTuple):
    row: int
    before: int  # the row of the last frame that was replayed
    moved: np.ndarray
    decision: Arrays


def _replay(policy: Policy, places: Places, target: str) -> Iterator[_Moment]:
    """Decisions along the runs, with the memory moved by the recorded steps and not its own."""
    count = int(np.clip(places.motion.sum() / _SPACING, 1, _MOST_FRAMES))
    last = -1
    for row in np.union1d(places.spread(count), places.ends - 1).astype(int):
        if last < 0 or places.ends[last] != places.ends[row]:
            policy.reset()
            last = row
        moved = relative(places.poses[last], places.poses[row])
        yield _Moment(row, last, moved, policy.decide(places.frames[row], target, moved))
        last = row


def _floor_cells(policy: Policy, camera: Camera, places: Places, moment: _Moment) -> Arrays:
    """For each score of the floor, whether each of its cells was taken for floor."""
    row, floor = moment.row, moment.decision["floor"] > 0
    path = places.path(row, camera.floor_depth(1.0) + _FLOOR_METRES)
    frames = places.frames[moment.before], places.frames[row]
    return {
        "floor seen %": floor[driven_over(path, camera, policy.robot.radius or 0.1, floor.shape)],
        "false floor %": floor[raised(*frames, moment.moved, camera)],
        "floor above horizon %": floor[
            abs(centres(len(floor)) - camera.horizon + 0.2) < 0.15
        ].ravel(),
    }


def _is_unguarded(decision: Arrays, radius: float) -> bool:
    """Whether a step that the guard allows would end with the robot on more than seen floor."""
    grid, steps = decision["map"], decision["steps"][decision["allowed"] > 0]
    cells, start = (np.argwhere(grid <= 0) - len(grid) // 2) * CELL, in_map(decision)
    cells = cells[abs(np.hypot(*(cells - start[:2]).T) - radius - 0.5) < 0.5 - CELL / 4]
    return bool(
        (np.linalg.norm(cells - compose(start, steps)[:, None, :2], axis=-1) < radius).any()
    )


def _scored(
    policy: Policy, camera: Camera, places: Places, target: str
) -> tuple[pd.Series, list[Image.Image]]:
    """The scores of one group of runs, and pictures of its worst frames, the worst first."""
    replay, rows, faults = [*_replay(policy, places, target)], [], []
    cells = [_floor_cells(policy, camera, places, moment) for moment in replay]
    for moment, (seen, *false) in zip(replay, map(dict.values, cells), strict=True):
        decision, scores = moment.decision, {}
        if "sighting" in decision and isinstance(places, Demonstrations):
            scores = _target_scores(places, moment.row, decision)
        if "allowed" in decision:
            scores["unguarded %"] = 100 * _is_unguarded(decision, policy.robot.radius or 0.1)
        wrong = scores.get("false sightings %", 0) + 100 - scores.get("found %", 100)
        faults.append(wrong + (~seen).sum() + 3 * sum(map(np.sum, false)))
        rows.append(scores)
    means = pd.DataFrame(rows, columns=[*LIMITS], dtype=float).mean()
    for name in cells[0]:
        if len(pooled := np.concatenate([one[name] for one in cells])) >= _FEWEST_CELLS:
            means[name] = 100 * pooled.mean()
    worst = (replay[index] for index in np.argsort(faults, kind="stable")[: -_PICTURES - 1 : -1])
    return means, [overlay(policy, places.frames[one.row], one.decision) for one in worst]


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
        scores[group], pictures[group] = _scored(policy, camera, places, target)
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
