"""Can the camera be believed? It may be covered or frozen, or not be the one that was trained."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from futreg_keras.navigator import parallax
from futreg_keras.navigator.geometry import compose, length, number
from futreg_keras.navigator.settings import Body

_KEY_METRES, _KEY_TURN = 0.12, 0.2  # of motion, after which a frame becomes the key frame
_BLACK, _BLANK, _FROZEN = 0.11, 0.02, 0.008  # brightness, contrast and change, in a thumbnail
# A wall can fill a frame, or look the same twice, so these faults must add up to one.
_BLANK_SHARE, _FROZEN_SHARE = 0.25, 0.5
# Widths of other lenses, against the trained one's. A mirrored one has a negative width.
_ZOOMS = np.float32([*np.geomspace(0.35, 2.6, 52), *-np.geomspace(0.8, 1.25, 12)])
_SAME_LENS = (_ZOOMS > 1 / 1.27) & (_ZOOMS < 1.27)  # Wheels misjudge a turn by a tenth or so.
_MATCH, _CLEARLY = 0.4, 0.12
# The mean logit of "upside down, or with red and blue swapped" that earns a second turn, and any
# more. Another room can look a little like this one with its colours swapped.
_ODD, _PLAINLY_ODD = 2.5, 6.0
_ENOUGH, _MOST_TURNS = 3, 8  # turns, to settle it and to give up on that


class Sight(NamedTuple):
    key: tf.Tensor  # an earlier frame's brightness
    since_key: tf.Tensor  # the motion since
    fault: tf.Tensor  # Above zero the frame is not used, and at one the robot is blind.
    turns: tf.Tensor  # that the opening check has seen
    lens_votes: tf.Tensor  # for the trained lens, less those against it
    oddness: tf.Tensor  # the sum of their frames' logits
    verdict: tf.Tensor  # on the camera: one if it is the trained one, minus one if not, or zero


def looked(
    body: Body, sight: Sight, now: tf.Tensor, motion: tf.Tensor, odd: tf.Tensor, at_start: tf.Tensor
) -> Sight:
    """After a frame's brightness `now`. `odd` is the camera head's logit for it."""
    since_key = compose(sight.since_key, motion)
    has_moved = (length(since_key) > _KEY_METRES) | (abs(since_key[2]) > _KEY_TURN)
    sight = sight._replace(since_key=since_key, fault=_fault(sight, now, has_moved))
    if has_moved & (sight.fault <= 0):
        if (sight.verdict == 0) | (at_start & (sight.verdict > 0)):
            sight = _checked(body, sight, now, odd)
        sight = sight._replace(key=now, since_key=tf.zeros(3))
    return sight


def _fault(sight: Sight, now: tf.Tensor, has_moved: tf.Tensor) -> tf.Tensor:
    before, cells = (
        tf.nn.avg_pool2d(tf.exp(one)[None, ..., None], 4, 4, "VALID")[0] for one in (sight.key, now)
    )
    # From cell to cell, so that the glow through a cover is no contrast.
    edges = cells[1:] - cells[:-1], cells[:, 1:] - cells[:, :-1]
    contrast = tf.maximum(*(tf.reduce_max(abs(edge)) for edge in edges))
    if tf.reduce_max(cells) < _BLACK:
        return sight.fault + 1
    if contrast < _BLANK:
        return sight.fault + _BLANK_SHARE
    if has_moved & (tf.reduce_max(abs(cells - before)) < _FROZEN):
        return sight.fault + _FROZEN_SHARE
    return tf.constant(0.0)


def _checked(body: Body, sight: Sight, now: tf.Tensor, odd: tf.Tensor) -> Sight:
    """One turn of the opening check: the scene must slide as far as the lens says it should."""
    lens = parallax.Projection.of(body.camera)
    matches = parallax.lens_matches(sight.key, now, sight.since_key, lens, _ZOOMS)
    same, other = (
        tf.reduce_max(tf.where(which, matches, 0.0)) for which in (_SAME_LENS, ~_SAME_LENS)
    )
    votes = sight.lens_votes + number(same > tf.maximum(other + _CLEARLY / 2, _MATCH))
    votes -= number(other > tf.maximum(same + _CLEARLY, _MATCH))
    turns, oddness = sight.turns + 1, sight.oddness + odd

    looks_odd, verdict = oddness / turns > tf.where(turns > 1, _PLAINLY_ODD, _ODD), 0.0
    if (votes <= -_ENOUGH) | ((turns >= _MOST_TURNS) & (looks_odd | (votes < 0))):
        verdict = -1.0
    elif ~looks_odd & ((votes > 0) | ((votes == 0) & (turns >= _ENOUGH))):
        verdict = 1.0
    return sight._replace(turns=turns, lens_votes=votes, oddness=oddness, verdict=verdict)
