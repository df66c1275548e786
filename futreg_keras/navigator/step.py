"""One step of the navigator: look, map, find the target, plan, guard, and choose."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from futreg_keras.navigator import detection, occupancy, parallax, sight, steering, tracking
from futreg_keras.navigator.free_space import FLOOR
from futreg_keras.navigator.geometry import NEVER, compose, length, number, side
from futreg_keras.navigator.guard import Hazards
from futreg_keras.navigator.mapping import mapped
from futreg_keras.navigator.planner import Plan
from futreg_keras.navigator.scan import floor_logits
from futreg_keras.navigator.settings import Body, Settings
from futreg_keras.navigator.state import State
from futreg_keras.policy import STATUSES

SEARCHING, APPROACHING, ARRIVED, NOT_FOUND, BLIND, BLOCKED = range(len(STATUSES))
_BASELINE = 0.08  # metres since the key frame, from which on motion tells depth

Planner = Callable[[Body, Settings, State, tf.Tensor], Plan]
Guard = Callable[[Body, Settings, State, tf.Tensor], Hazards]


class Seen(NamedTuple):
    """What the heads make of a frame. With no finder, the robot only keeps to the floor."""

    frame: tf.Tensor
    free_space: tf.Tensor
    errors: tf.Tensor  # of the plane sweep
    slip: tf.Tensor  # how much further the robot turned than odometry says
    target: tf.Tensor
    found: tf.Tensor | None = None
    odd: tf.Tensor | float = 0.0


def step(
    body: Body, settings: Settings, planner: Planner, guard: Guard, state: State, seen: Seen
) -> tuple[State, dict[str, tf.Tensor]]:
    """The next state, and the action with its reasons. `tf.function` turns it into a graph."""
    now, motion = parallax.brightness(seen.frame), state.moved
    if state.progress.steps == 0:
        first = state.sight._replace(key=now)
        state, motion = state._replace(floor=occupancy.first_grid(body), sight=first), tf.zeros(3)
    elif settings.compass & (state.sight.verdict > 0):  # The opening check needs raw odometry.
        motion += steering.spin(seen.slip)
    share = steering.share_made(body, state)
    moving = length(compose(state.sight.since_key, motion)) > _BASELINE

    # The map and the goal move with the robot.
    pose = compose(state.pose, motion)
    floor = occupancy.faded(state.floor, settings.fade * length(motion))
    state = state._replace(
        floor=occupancy.scrolled(floor, state.pose, pose),
        barriers=occupancy.scrolled(state.barriers, state.pose, pose),
        pose=pose,
        track=tracking.moved(state.track, motion),
        sight=sight.looked(body, state.sight, now, motion, seen.odd, length(pose) < _BASELINE),
    )

    # A frame that can be believed adds to both.
    sighting = tf.constant([0.0, 0.0, -NEVER])
    if state.sight.fault <= 0:
        state, scan = mapped(body, state, seen.free_space, seen.errors, moving)
        if seen.found is not None:
            cells = detection.located(body, seen.found, seen.target)
            if settings.floor_ranging:
                cells = detection.ranged_by_floor(body, cells, scan, state.half_width)
            track, fresh = tracking.updated(body, state.track, cells, scan, share)
            state, sighting = state._replace(track=track), tf.concat([fresh.place, [fresh.own]], 0)

    # The planner values each candidate step, and the guard strikes some out.
    steps = steering.candidates(body, state)
    plan, hazards = planner(body, settings, state, steps), guard(body, settings, state, steps)
    sweeping = steering.is_sweeping(body, settings, state)
    is_there = steering.is_there(body, state, steps, hazards)

    status = tf.where(state.track.belief > 0, APPROACHING, SEARCHING)
    action = steering.spin(side(steering.last_spin(state)) * body.max_turn)  # if all else fails
    if (state.sight.fault >= 1) | (state.sight.verdict < 0):
        status = BLIND
    elif state.sight.fault > 0:
        pass  # It looks elsewhere, in case a wall fills the frame.
    elif sweeping:
        action = steering.sweep(body, state)
    elif state.sight.verdict == 0:
        action = steering.opening_turn(body, state)
    elif is_there & steering.faces_target(state):
        status, action = ARRIVED, tf.zeros(3)
    elif steering.sees_no_floor(body, state):
        status = BLIND
    elif steering.has_searched(settings, state, plan.remaining):
        # If it never found floor to step on, it has not searched.
        status = tf.where(state.progress.metres > 0, NOT_FOUND, BLIND)
    elif steering.is_blocked(settings, state, plan.remaining):
        status = BLOCKED
    elif is_there | steering.should_aim(body, state, plan.remaining):
        action = steering.aim(body, state)
    else:
        action = steering.best_step(body, state, steps, plan.values, hazards)

    progress = steering.counted(state, action, sweeping, share)
    progress = progress._replace(remaining=plan.remaining)
    decision = {
        "action": action,
        "status": status,
        "values": plan.values,
        "steps": steps,
        "allowed": number(~hazards.obstacle & ~hazards.unseen),
        "moved": motion,
        "floor": floor_logits(seen.free_space[..., FLOOR]),
        "map": state.grid,
        "pose": pose,
    }
    if seen.found is not None:
        goal = tf.concat([state.track.goal, [state.track.belief]], 0)
        decision |= {"cost": plan.cost, "goal": goal, "sighting": sighting}
    return state._replace(progress=progress, action=action, moved=action), decision
