"""Give each image the pose at its stamp, whatever the robot's clocks did meanwhile."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from futreg_keras.data.clock import clock_note, clock_offset
from futreg_keras.data.continuity import find_breaks
from futreg_keras.data.mapped import take
from futreg_keras.data.readers.plausibility import check_plausible
from futreg_keras.data.run import Run
from futreg_keras.poses import interpolate, wrap

MAX_DISORDER = 1.0  # seconds; a stamp further back than this is no late delivery
MAX_LATENCY = 2.0  # seconds; streams that are always further apart are on different clocks
MAX_DRIFT = 0.05  # seconds by which two such clocks may part, and still run at one rate
DRIFT_PARTS, DRIFT_SECONDS = 4, 5  # It is judged in at least so many parts, of at most so long.


@dataclass(frozen=True)
class Stream:
    """Messages in order of arrival: two times in seconds, and a value for each."""

    stamps: np.ndarray
    arrivals: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.stamps)

    def __getitem__(self, rows: np.ndarray | slice) -> "Stream":
        return Stream(self.stamps[rows], self.arrivals[rows], self.values[rows])

    def by_arrival(self) -> "Stream":
        return Stream(self.arrivals, self.arrivals, self.values)


@dataclass
class Alignment:
    """The values of the images that were kept, and the fields of their `Run`."""

    kept: list[int] = field(default_factory=list)
    poses: list[np.ndarray] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    breaks: list[int] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def drop(self, images: Stream, bad: np.ndarray, reason: str) -> Stream:
        self.dropped += Counter({reason: int(bad.sum())})
        return images[~bad]


def aligned_run(
    frames: np.ndarray,
    images: Stream,
    track: Stream,
    notes: list[str],
    camera: dict[str, Any],
    dropped: dict[str, int] | None = None,
) -> Run:
    """The frames that `images` number, each with its pose at its true time."""

    def at(offset: float) -> Run:
        found = _align(images, track, offset)
        return Run(
            take(frames, np.array(found.kept)),
            np.array(found.poses),
            np.array(found.times),
            dropped=dict(found.dropped + Counter(dropped)),
            notes=(*notes, *found.notes),
            breaks=tuple(found.breaks),
            camera=camera,
        )

    if not (offset := clock_offset(run := at(0))):
        return run
    run = at(offset)
    return replace(run, notes=(*run.notes, clock_note(offset)))


def _align(images: Stream, track: Stream, offset: float) -> Alignment:
    """Interpolate the poses in `track` at `offset` seconds before the stamps of `images`."""
    result = Alignment()
    if _unstamped(images) or _unstamped(track):
        result.notes.append("stamps are missing, so arrival times were used")
        images, track = images.by_arrival(), track.by_arrival()
    images = result.drop(images, _blank(images.stamps), "with no stamp")
    images = result.drop(images, _stray(images.stamps), "stamped out of order")
    track = track[~_blank(track.stamps)]
    track = track[~_stray(track.stamps)]
    if len(images) and len(track):
        if _offset(images.stamps, track.stamps) + MAX_LATENCY < _offset(
            images.arrivals, track.arrivals
        ):  # A converted bag, whose arrival times say only when each topic was copied.
            images, track = (
                Stream(s.stamps, np.maximum.accumulate(s.stamps), s.values) for s in (images, track)
            )
    steps = sorted({*_clock_steps(images), *_clock_steps(track)})
    if steps:
        result.notes.append("a clock jumped, and the run is split there")
    image_edges, track_edges = (
        np.searchsorted(stream.arrivals, [-np.inf, *steps, np.inf]) for stream in (images, track)
    )
    for piece in range(len(steps) + 1):
        _align_piece(
            images[image_edges[piece] : image_edges[piece + 1]],
            track[track_edges[piece] : track_edges[piece + 1]],
            offset,
            result,
        )
    if not result.kept:
        reasons = "; ".join(f"{count} {reason}" for reason, count in result.dropped.items())
        raise ValueError(f"no image can be given a pose ({reasons})")
    return result


def _align_piece(images: Stream, track: Stream, offset: float, result: Alignment) -> None:
    """Add to `result` a stretch in which neither clock jumps."""
    images = result.drop(images, _advance(images.stamps) < 0, "stamped out of order")
    images = result.drop(images, _advance(images.stamps) == 0, "with a repeated stamp")
    track = track[_advance(track.stamps) > 0]
    if not len(images) or not len(track):
        result.drop(images, np.ones(len(images), bool), "before or after the poses")
        return
    check_plausible(track.values, track.stamps)

    pose_lead = np.interp(images.arrivals, track.arrivals, track.stamps - track.arrivals)
    skew = images.stamps - images.arrivals - pose_lead
    pose_times = track.stamps + offset
    if np.quantile(np.abs(skew), 0.1) > MAX_LATENCY:
        if _drifts(skew, images.arrivals):
            result.notes.append(
                "the camera's clock and the poses' run at different rates, as simulation time and "
                "wall time do, so arrival times were used"
            )
            return _align_piece(images.by_arrival(), track.by_arrival(), offset, result)
        pose_times = pose_times + np.median(skew)
        result.notes.append(
            f"the camera's clock is {np.median(skew):+.1f} s from the poses', "
            "so they were matched by arrival"
        )
    outside = (images.stamps < pose_times[0]) | (images.stamps > pose_times[-1])
    images = result.drop(images, outside, "before or after the poses")

    breaks = find_breaks(track.values, pose_times)
    begun = np.searchsorted(pose_times[breaks], images.stamps, "right")
    ended = np.searchsorted(pose_times[breaks - 1], images.stamps, "left")
    images = result.drop(images, begun != ended, "in a gap or jump of the poses")
    if not len(images):
        return
    x, y, yaw = interpolate(images.stamps, pose_times, track.values).T
    starts = np.flatnonzero(np.diff(begun[begun == ended], prepend=-1)) + len(result.kept)
    result.breaks += starts[starts > 0].tolist()
    result.kept += images.values.tolist()
    result.poses += list(np.stack([x, y, wrap(yaw)], -1))
    times = images.stamps
    if result.times and times[0] <= result.times[-1]:  # The clock restarted; a run's times rise.
        times = times - times[0] + result.times[-1] + MAX_DISORDER
    result.times += times.tolist()


def _drifts(skew: np.ndarray, arrivals: np.ndarray) -> bool:
    """Whether the skew changes along the run, even among the images that came soonest."""
    count = max(DRIFT_PARTS, int(np.ptp(arrivals) / DRIFT_SECONDS))
    parts = np.array_split(skew, min(count, len(skew)))
    return bool(np.ptp([np.quantile(part, 0.75) for part in parts]) > MAX_DRIFT)


def _unstamped(stream: Stream) -> bool:
    """Whether most stamps are zero, or stand still."""
    _, counts = np.unique(stream.stamps, return_counts=True)
    return counts.max() > max(1, len(stream) / 2)


def _blank(stamps: np.ndarray) -> np.ndarray:
    blank = stamps == 0
    blank[0] &= stamps[:2].max() > MAX_LATENCY  # A simulator's clock really starts at zero.
    return blank


def _stray(stamps: np.ndarray) -> np.ndarray:
    """Lone stamps far outside the order of their two neighbours."""
    padded = np.concatenate([[-np.inf], stamps, [np.inf]])
    before, after = padded[:-2], padded[2:]
    return (before <= after) & (np.maximum(before - stamps, stamps - after) > MAX_DISORDER)


def _advance(stamps: np.ndarray) -> np.ndarray:
    """How far each stamp is past all those before it."""
    return stamps - np.maximum.accumulate(np.append(-np.inf, stamps))[:-1]


def _offset(first: np.ndarray, second: np.ndarray) -> float:
    """How far two spans of time are from sharing their middle."""
    return float(abs(np.median(first) - np.median(second)))


def _clock_steps(stream: Stream) -> np.ndarray:
    """The arrival times at which the stream's clock was set back or forward."""
    ticks = np.diff(stream.stamps)
    jumped = (ticks < -MAX_DISORDER) | (ticks - np.diff(stream.arrivals) > MAX_LATENCY)
    return stream.arrivals[1:][jumped]
