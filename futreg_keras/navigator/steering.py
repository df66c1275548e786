"""Which step to take: the search's sweeps, the best step that the guard allows, and the stop."""

import numpy as np
import tensorflow as tf

from futreg_keras.navigator.geometry import NEVER, bearing, best, is_spin, length, number, side
from futreg_keras.navigator.guard import Hazards
from futreg_keras.navigator.settings import Body, Settings
from futreg_keras.navigator.state import Progress, State

_CAUTION, _LEAST_SHARE = 0.75, 0.2  # of the way left to the stop, and of a step
_DOUBTFUL = 0.3  # metres by which a goal that is not in plain sight may be nearer
_STOP_SLACK, _HELD_BACK_SLACK, _SECOND_LOOKS = 0.02, 0.13, 2
_FACING, _ASKEW, _AIM_WITHIN = 0.3, 0.4, 0.75  # radians, radians, and metres from the stop
_SECOND_SWEEP = 1.2  # metres from the start, where it sees behind what stood in the way
_LOOK_WORTH, _SPIN_COST, _WORST = 0.15, 0.0075, 40.0  # metres
_MOST_REVERSALS = 2


def spin(turn: tf.Tensor) -> tf.Tensor:
    return turn * tf.constant([0.0, 0.0, 1.0])


def candidates(body: Body, state: State) -> tf.Tensor:
    """The steps, scaled so that the longest ends short of the stop; well short, if in doubt."""
    steps, track = tf.constant(body.candidates), state.track
    if track.belief > 0:
        left = length(track.goal) - body.stop_distance - _DOUBTFUL * (1 - track.sure)
        share = tf.clip_by_value(_CAUTION * left / body.max_step, _LEAST_SHARE, 1.0)
        steps *= tf.stack([share, share, 1.0])
    return steps


def is_sweeping(body: Body, settings: Settings, state: State) -> tf.Tensor:
    due = tf.minimum(1 + number(length(state.pose) > _SECOND_SWEEP), settings.sweeps)
    steps = due * (2 * np.pi / body.max_turn - 0.6)
    return (state.track.belief <= 0) & (state.progress.sweep_steps < steps)


def sweep(body: Body, state: State) -> tf.Tensor:
    """A glance to the left, and then round to the right."""
    return spin(-side(state.progress.sweep_steps) * body.max_turn)


def is_there(body: Body, state: State, steps: tf.Tensor, hazards: Hazards) -> tf.Tensor:
    """At the stop, or a little short of it if the guard, after second looks, allows no more."""
    may_go_on = tf.reduce_any((abs(steps[:, 2]) < 1e-4) & ~hazards.obstacle)
    held_back = ~may_go_on & (state.progress.spins >= _SECOND_LOOKS)
    reach = body.stop_distance + tf.where(held_back, _HELD_BACK_SLACK, _STOP_SLACK)
    return (state.track.belief > 0) & (length(state.track.goal) < reach)


def faces_target(state: State) -> tf.Tensor:
    return (abs(bearing(state.track.goal)) < _FACING) & (state.track.sure > 0)


def should_aim(body: Body, state: State) -> tf.Tensor:
    """It cannot range a near target that is half in view. But it does not turn to one while the
    plan is turning it away, or it could never go round anything."""
    goal, progress = state.track.goal, state.progress
    is_near = (state.track.belief > 0) & (length(goal) < body.stop_distance + _AIM_WITHIN)
    turning_away = (progress.last_spin * bearing(goal) < 0) | (progress.reversals > 0)
    return is_near & (abs(bearing(goal)) > _ASKEW) & ~turning_away


def aim(body: Body, state: State) -> tf.Tensor:
    """A turn to the goal or, if it faces that and is not sure, for another look from the side."""
    turn = bearing(state.track.goal)
    if abs(turn) < _FACING:
        turn -= side(turn) * _FACING / 2
    return spin(tf.clip_by_value(turn, -body.max_turn, body.max_turn))


def best_step(
    body: Body, progress: Progress, steps: tf.Tensor, values: tf.Tensor, hazards: Hazards
) -> tf.Tensor:
    """If the best step leads over unseen floor, a turn to look there. Turns on the spot grow dearer
    while it stays in one place, and reverse only so often, so it cannot dither for ever."""
    spins, turns = is_spin(steps), steps[:, 2]
    values = tf.maximum(values - tf.reduce_max(values), -_WORST)
    values -= number(spins) * tf.minimum(_SPIN_COST * progress.spins**2, NEVER / 4)
    values -= NEVER * number(hazards.obstacle)
    if best(values, number(hazards.unseen)) > 0:
        looks = spins & (turns * side(best(values, hazards.unseen_side)) > 0.99 * body.max_turn)
        others = values - _LOOK_WORTH * number(spins)
        values = tf.where(looks, tf.reduce_max(values) - _LOOK_WORTH / 2, others)
    reverses = spins & (turns * progress.last_spin < 0) & (progress.reversals >= _MOST_REVERSALS)
    return best(values - NEVER * number(hazards.unseen) - NEVER / 2 * number(reverses), steps)


def counted(progress: Progress, action: tf.Tensor, sweeping: tf.Tensor) -> Progress:
    stalls = number(is_spin(action) & ~sweeping)
    return Progress(
        steps=progress.steps + 1,
        sweep_steps=progress.sweep_steps + number(sweeping),
        last_spin=number(is_spin(action)) * action[2],
        spins=stalls * (progress.spins + 1),
        reversals=stalls * (progress.reversals + number(action[2] * progress.last_spin < 0)),
    )
