"""Which step to take: the search's sweeps, the best step that the guard allows, and the stop."""

import numpy as np
import tensorflow as tf

from futreg_keras.navigator.geometry import (
    NEVER,
    bearing,
    best,
    is_spin,
    length,
    number,
    seen_after,
    side,
)
from futreg_keras.navigator.guard import Hazards
from futreg_keras.navigator.mapping import SUSPECTED_DROP
from futreg_keras.navigator.planner import WALLED_IN
from futreg_keras.navigator.settings import Body, Settings
from futreg_keras.navigator.state import Progress, State

_CAUTION, _LEAST_SHARE = 0.75, 0.2  # of the way left to the stop, and of a step
_CREEP = 0.35  # of a step, while it suspects a step down
_DOUBTFUL = 0.3  # metres by which a goal that is not in plain sight may be nearer
_STOP_SLACK, _HELD_BACK_SLACK, _SECOND_LOOKS = 0.02, 0.13, 2
_FACING, _ASKEW, _AIM_WITHIN = 0.3, 0.4, 0.75  # radians, radians, and metres from the stop
_DIRECT, _ROUNDABOUT = 0.7, 3.0  # metres by which a route is dearer than the straight line
_LOOK_WORTH, _SPIN_COST, _WORST = 0.15, 0.0075, 40.0  # metres
_MOST_REVERSALS, _LEAST_MADE = 2, 0.1
_HOPELESS = 40.0  # a cost from which on there is nowhere left to look
_SEEN = 3.5  # a belief that is more than a guess
_DEARER, _LOOKS = 0.3, 5  # metres by which a route's cost rises, and steps, before it is `blocked`


def spin(turn: tf.Tensor) -> tf.Tensor:
    return turn * tf.constant([0.0, 0.0, 1.0])


def last_spin(state: State) -> tf.Tensor:
    """The last action's turn, if that was on the spot."""
    return state.action[2] * number(is_spin(state.action))


def share_made(body: Body, state: State) -> tf.Tensor:
    """How much of the last action was carried out before this frame."""
    made, meant = (
        length(step) / body.max_step + abs(step[2]) / body.max_turn + 1e-6
        for step in (state.moved, state.action)
    )
    return tf.clip_by_value(made / meant, _LEAST_MADE, 1.0)


def candidates(body: Body, state: State) -> tf.Tensor:
    """The steps, scaled so that the longest ends short of the stop; well short, if in doubt."""
    track, share = state.track, tf.where(state.progress.drop > SUSPECTED_DROP, _CREEP, 1.0)
    if track.belief > 0:
        left = length(track.goal) - body.stop_distance - _DOUBTFUL * (1 - track.sure)
        share = tf.clip_by_value(_CAUTION * left / body.max_step, _LEAST_SHARE, share)
    return tf.stack([share, share, 1.0]) * body.candidates


def full_turn(body: Body) -> float:
    """The steps that it takes to see all round."""
    return 2 * np.pi / body.max_turn - 0.6


def is_sweeping(body: Body, settings: Settings, state: State) -> tf.Tensor:
    is_due = settings.sweep & (state.progress.sweep_steps < full_turn(body))
    return is_due & (state.track.belief <= 0)


def opening_turn(body: Body, state: State) -> tf.Tensor:
    """A turn by which to check the camera: toward the goal, and without losing sight of it."""
    turn = bearing(state.track.goal)
    if last_spin(state) != 0:  # Once begun it goes on, even if it is asked again at once.
        return spin(side(last_spin(state)) * body.max_turn)
    return spin(side(turn) * tf.clip_by_value(abs(turn), body.max_turn / 2, body.max_turn))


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


def should_aim(body: Body, state: State, remaining: tf.Tensor) -> tf.Tensor:
    """It cannot range a near target that is half in view. But it does not turn to one while the
    plan leads round something or is turning it away."""
    goal, progress = state.track.goal, state.progress
    is_near = (state.track.belief > 0) & (length(goal) < body.stop_distance + _AIM_WITHIN)
    turning_away = (last_spin(state) * bearing(goal) < 0) | (progress.reversals > 0)
    return (
        is_near
        & (remaining < length(goal) + _DIRECT)
        & (abs(bearing(goal)) > _ASKEW)
        & ~turning_away
    )


def aim(body: Body, state: State) -> tf.Tensor:
    """A turn to the goal or, if it faces that and is not sure, for another look from the side."""
    turn = bearing(state.track.goal)
    if abs(turn) < _FACING:
        turn -= side(turn) * _FACING / 2
    return spin(tf.clip_by_value(turn, -body.max_turn, body.max_turn))


def sees_no_floor(body: Body, state: State) -> tf.Tensor:
    """No frame in a whole turn began with floor across half of its width."""
    return (state.progress.saw_floor < 0.5) & (state.progress.steps > full_turn(body))


def has_searched(settings: Settings, state: State, remaining: tf.Tensor) -> tf.Tensor:
    explored = (state.track.belief <= 0) & (remaining > _HOPELESS)
    return explored | ((state.progress.steps >= settings.patience) & (state.track.belief < _SEEN))


def is_blocked(settings: Settings, state: State, remaining: tf.Tensor) -> tf.Tensor:
    """The map has no way to the target, or a long detour has met with one more setback."""
    progress = state.progress
    walled_in = (remaining > WALLED_IN) & (progress.stalled >= _LOOKS)
    set_back = (remaining > progress.remaining + _DEARER) | (progress.spins >= _LOOKS)
    is_roundabout = remaining > length(state.track.goal) + _ROUNDABOUT
    overdue = progress.stalled >= settings.detour * tf.where(is_roundabout, 1.0, 3.0)
    return (state.track.belief > _SEEN) & (walled_in | (set_back & overdue))


def best_step(
    body: Body, state: State, steps: tf.Tensor, values: tf.Tensor, hazards: Hazards
) -> tf.Tensor:
    """If the best step leads over unseen floor, a turn to look there. Turns on the spot grow dearer
    while it stays in one place, and reverse only so often, so it cannot dither for ever."""
    spins, turns, progress = is_spin(steps), steps[:, 2], state.progress
    values = tf.maximum(values - tf.reduce_max(values), -_WORST)
    values -= number(spins) * tf.minimum(_SPIN_COST * progress.spins**2, NEVER / 4)
    values -= NEVER * number(hazards.obstacle)
    if best(values, number(hazards.unseen)) > 0:
        looks = spins & (turns * side(best(values, hazards.unseen_side)) > 0.99 * body.max_turn)
        others = values - _LOOK_WORTH * number(spins)
        values = tf.where(looks, tf.reduce_max(values) - _LOOK_WORTH / 2, others)
    reverses = spins & (turns * last_spin(state) < 0) & (progress.reversals >= _MOST_REVERSALS)
    return best(values - NEVER * number(hazards.unseen) - NEVER / 2 * number(reverses), steps)


def counted(state: State, action: tf.Tensor, sweeping: tf.Tensor, share: tf.Tensor) -> Progress:
    """The progress once `action` is made, or as much of it as was of the last."""
    progress, goal = state.progress, state.track.goal
    spinning, has_goal = number(is_spin(action) & ~sweeping), number(state.track.belief > 0)
    setback = progress.setback + length(seen_after(goal, share * action)) - length(goal)
    return progress._replace(
        steps=progress.steps + share,
        sweep_steps=progress.sweep_steps + share * number(sweeping),
        metres=progress.metres + share * length(action) * number(~is_spin(action)),
        spins=spinning * (progress.spins + share),
        reversals=spinning * (progress.reversals + number(action[2] * last_spin(state) < 0)),
        setback=has_goal * tf.nn.relu(setback),
        stalled=has_goal * number(setback > -1e-3) * (progress.stalled + share),
    )
