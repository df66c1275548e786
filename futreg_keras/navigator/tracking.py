"""One goal, fused from the detections of many frames. Beliefs and detections are log-odds."""

from typing import NamedTuple

import tensorflow as tf

from futreg_keras.navigator.detection import Cells, Detection, detect_at, strongest
from futreg_keras.navigator.geometry import NEVER, length, number, seen_after
from futreg_keras.navigator.scan import toward, widened
from futreg_keras.navigator.settings import Body

REJECTED = 4  # places that are remembered
# A detection this strong makes a goal, bears one out, is enough to arrive by, or counts close up.
_ADOPT, _KEEP, _SURE, _CLOSE_UP = -1.0, -2.0, 0.5, 1.5
_WEAK_BELIEF, _SURE_BELIEF, _CERTAIN_BELIEF, _MOST_BELIEF = 2.0, 4.0, 5.6, 6.0
_MOST_GAIN, _WEAK_LOSS, _MISS, _FADE = 2.0, 0.3, 1.5, 0.12  # of belief, in one frame
_CLOSE, _NEAR = 0.6, 1.8  # metres
_REJECTED_RADIUS, _REJECTED_PENALTY = 0.6, 4.0
_BEARING_GAIN, _NEARING_GAIN, _RECEDING_GAIN = 0.7, 0.75, 0.55
_TARGET_RADIUS, _TARGET_SIZE = 0.25, 0.45  # at most, and with all doubt of its place


class Track(NamedTuple):
    """Places are in the robot's frame. With no belief there is no goal."""

    goal: tf.Tensor
    belief: tf.Tensor
    rejected: tf.Tensor  # where a goal proved false; the zero point marks an empty slot
    sure: tf.Tensor  # one if this frame shows that the goal is there, and otherwise zero


def moved(track: Track, motion: tf.Tensor) -> Track:
    goal, rejected = (
        seen_after(places, motion) * number(length(places) > 1e-4)[..., None]
        for places in (track.goal, track.rejected)
    )
    return Track(goal, track.belief, rejected, 0.0 * track.sure)


def _weighed(body: Body, track: Track, cells: Cells, scan: tf.Tensor) -> Cells:
    """A rejected place needs more evidence, and so does a near one with floor all round and beyond
    it, such as a rug of the target's colour. A few far pixels are worth a closer look, unless they
    lie well beyond the end of the floor."""
    gaps = length(cells.places[:, None] - track.rejected)
    rejected = tf.reduce_any((gaps < _REJECTED_RADIUS) & (length(track.rejected) > 1e-4), 1)
    distance, (free, in_frame) = length(cells.places), _floor_toward(body, scan, cells.places)
    rejected |= (
        in_frame & (distance < _CLOSE + _TARGET_SIZE) & (free > 1.5 * distance + _TARGET_RADIUS)
    )
    distance = tf.minimum(distance, 1.5 * free)
    bonus = tf.clip_by_value(distance - 2, 0, 2) - _REJECTED_PENALTY * number(rejected)
    return Cells(cells.places, cells.own + bonus, cells.other + bonus)


def updated(
    body: Body, track: Track, cells: Cells, scan: tf.Tensor, share: tf.Tensor
) -> tuple[Track, Detection]:
    """The track after a frame that came a `share` of a step after the last, and that frame's
    strongest detection. Frames that are close together say much the same, and count for less."""
    cells = _weighed(body, track, cells, scan)
    to_beat = tf.constant(_ADOPT)
    if track.belief > 0:
        again = detect_at(cells, track.goal)
        track = _followed(body, track, again, scan, share)
        if track.belief > 0:
            support = tf.where(again.own > _KEEP, again.own + _MOST_GAIN, -NEVER)
            to_beat = tf.maximum(track.belief, support)
    fresh = strongest(cells)
    # Whatever of the right colour has come very close is no rival to a goal that it is sure of.
    if (fresh.own > to_beat) & ((track.belief < _SURE_BELIEF) | (length(fresh.place) > _CLOSE)):
        belief = tf.clip_by_value(fresh.own, _MISS, _MOST_GAIN + 1)
        track = Track(fresh.place, belief, track.rejected, tf.constant(0.0))
    return track, fresh


def _followed(
    body: Body, track: Track, again: Detection, scan: tf.Tensor, share: tf.Tensor
) -> Track:
    """A goal lasts for as long as the frames bear it out. One that a closer look does not is
    rejected."""
    goal, belief, rejected, _ = track
    distance = length(goal)
    free, in_frame = _floor_toward(body, scan, goal)
    open_to = tf.minimum((goal[0] - body.camera.ahead) / 1.25, body.far) - _TARGET_SIZE
    in_plain_view = in_frame & (tf.maximum(free - body.camera.ahead, body.near) > open_to)
    # From very near, a target is easily missed, and a plain surface can look like one.
    stands_there = (distance < _CLOSE) & in_plain_view & (free < goal[0]) & (again.other < _SURE)

    sure = False
    if again.own > _KEEP:
        gain = again.own - tf.where(distance < _CLOSE, _CLOSE_UP, _ADOPT)
        belief += share * tf.clip_by_value(gain, -_WEAK_LOSS, _MOST_GAIN)
        # Past something that stands right before the camera, a target seems nearer than it is.
        if (free > body.camera.ahead) | (distance < body.near + _TARGET_SIZE):
            goal = _fused(goal, again.place, free)
        sure = (again.own > _SURE) & (belief >= _SURE_BELIEF)
    elif in_plain_view & (distance < _NEAR):
        belief -= share * _MISS
    elif in_plain_view | (in_frame & (belief < _WEAK_BELIEF)):
        belief -= share * _MISS / 3
    else:
        belief -= share * _FADE
    if stands_there & (track.belief > _CERTAIN_BELIEF):
        belief, sure = _MOST_BELIEF, True

    if (belief <= 0) & in_plain_view & (distance < _NEAR):
        rejected = tf.concat([goal[None], rejected[:-1]], 0)
    belief = tf.clip_by_value(belief, 0, _MOST_BELIEF)
    return Track(goal * number(belief > 0), belief, rejected, number(sure))


def _fused(goal: tf.Tensor, seen: tf.Tensor, free: tf.Tensor) -> tf.Tensor:
    """A target that is half in view looks further away than it is. So a close goal recedes only
    as far as floor is seen."""
    old, mean = length(goal), goal + _BEARING_GAIN * (seen - goal)
    most = tf.maximum(
        0.25 * old * tf.clip_by_value(old - 0.55, 0, 1), free + _TARGET_RADIUS - goal[0]
    )
    change = tf.minimum(length(seen) - old, most)
    return (
        mean / length(mean) * (old + change * tf.where(change < 0, _NEARING_GAIN, _RECEDING_GAIN))
    )


def _floor_toward(body: Body, scan: tf.Tensor, places: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The x at which the floor ends toward places, and whether they are well within the frame."""
    free, across = toward(body, widened(scan), places[..., 0] - body.camera.ahead, places[..., 1])
    return free + body.camera.ahead, across < 0.85
