"""One step of the navigator: look, move the map, map, find the target, plan, guard and act."""

from collections.abc import Callable

import tensorflow as tf

from futreg_keras.navigator import detection, occupancy, steering, tracking
from futreg_keras.navigator.geometry import compose, length, side
from futreg_keras.navigator.guard import Hazards
from futreg_keras.navigator.planner import Plan
from futreg_keras.navigator.scan import floor_scan
from futreg_keras.navigator.settings import Body, Settings
from futreg_keras.navigator.state import State
from futreg_keras.policy import STATUSES
from futreg_keras.policy.formats.version_2 import CheckSight, Compass

SEARCHING, APPROACHING, ARRIVED, NOT_FOUND, BLIND, BLOCKED = range(len(STATUSES))
_HOPELESS = 40.0  # a cost from which on there is nowhere left to look
_PROMISING = 3.5  # a belief for which it goes on, though its patience is at an end

Planner = Callable[[Body, Settings, State, tf.Tensor], Plan]
Guard = Callable[[Body, Settings, State, tf.Tensor], Hazards]


def step(
    body: Body,
    settings: Settings,
    planner: Planner,
    guard: Guard,
    state: State,
    frame: tf.Tensor,
    floor: tf.Tensor,
    found: tf.Tensor,
    target: tf.Tensor,
) -> tuple[State, dict[str, tf.Tensor]]:
    """The next state, and the action with its reasons."""
    last = tf.reshape(state.thumbnail, [1, -1]), state.camera_fault[None, None]
    thumbnail, fault = CheckSight().call(frame[None], *last, state.moved[None])
    thumbnail, fault = tf.reshape(thumbnail, state.thumbnail.shape), fault[0, 0]
    scan, panorama, motion = floor_scan(body, floor), state.panorama, state.moved
    if settings.compass:
        last = tf.reshape(panorama, [1, -1]), motion[None], scan[None]
        panorama, motion = Compass(camera=body.camera._asdict()).call(frame[None], *last)
        panorama, motion = tf.reshape(panorama, state.panorama.shape), motion[0]

    pose, track = compose(state.pose, motion), tracking.moved(state.track, motion)
    grid = occupancy.faded(state.grid, settings.fade * length(motion))
    grid = occupancy.scrolled(grid, state.pose, pose)
    if state.progress.steps == 0:
        grid = occupancy.first_grid(body)

    sighting = tf.zeros(3)
    if fault <= 0:
        grid = occupancy.with_scan(body, grid, pose, scan)
        cells = detection.located(body, found, target)
        if settings.floor_ranging:
            cells = detection.ranged_by_floor(body, cells, scan, state.half_width)
        track, fresh = tracking.updated(
            body, track, tracking.weighed(body, track, cells, scan), scan
        )
        sighting = tf.concat([fresh.place, fresh.own[None]], 0)
    state = state._replace(grid=grid, pose=pose, track=track, camera_fault=fault)
    state = state._replace(thumbnail=thumbnail, panorama=panorama)

    steps = steering.candidates(body, state)
    plan, hazards = planner(body, settings, state, steps), guard(body, settings, state, steps)
    sweeping, progress = steering.is_sweeping(body, settings, state), state.progress
    is_there = steering.is_there(body, state, steps, hazards)
    explored = (track.belief <= 0) & (plan.remaining > _HOPELESS) & ~sweeping
    overdue = (progress.steps >= settings.patience) & (track.belief < _PROMISING)

    status = tf.where(track.belief > 0, APPROACHING, SEARCHING)
    action = steering.spin(side(progress.last_spin) * body.max_turn)  # It never moves on a doubt.
    if is_there & steering.faces_target(state):
        status, action = ARRIVED, tf.zeros(3)
    elif fault >= 1:
        status = BLIND
    elif explored | overdue:
        status = NOT_FOUND
    elif fault > 0:
        pass
    elif sweeping:
        action = steering.sweep(body, state)
    elif is_there | steering.should_aim(body, state):
        action = steering.aim(body, state)
    else:
        action = steering.best_step(body, progress, steps, plan.values, hazards)

    state = state._replace(progress=steering.counted(progress, action, sweeping), moved=action)
    goal = tf.concat([track.goal, track.belief[None]], 0)
    shown = {"map": grid, "pose": pose, "cost": plan.cost, "goal": goal, "sighting": sighting}
    return state, {"action": action, "status": status, "values": plan.values} | shown
