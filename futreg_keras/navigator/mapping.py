"""What one frame's free space adds to the map."""

import tensorflow as tf

from futreg_keras.navigator import occupancy
from futreg_keras.navigator.free_space import DROP, FLOOR, LOG_DEPTH, OVERHANG
from futreg_keras.navigator.geometry import number
from futreg_keras.navigator.scan import floor_logits, floor_scan, overhead_scan, step_down
from futreg_keras.navigator.settings import Body
from futreg_keras.navigator.state import State

_BEYOND_DOUBT = 6.0  # logits
SUSPECTED_DROP, _SURE_DROP, _DROP_MEMORY = 0.04, 0.5, 0.7


def mapped(
    body: Body, state: State, free_space: tf.Tensor, errors: tf.Tensor, moving: tf.Tensor
) -> tuple[State, tf.Tensor]:
    """The state with the frame mapped, and the floor's range scan. `errors` are the plane sweep's,
    and `moving` says whether the camera has moved enough for them to tell depth."""
    pose, progress, logits = state.pose, state.progress, floor_logits(free_space[..., FLOOR])
    scan, surely = floor_scan(body, logits), floor_scan(body, logits + _BEYOND_DOUBT)
    floor = occupancy.with_newcomer(body, state.floor, pose, surely)
    floor = occupancy.with_scan(body, floor, pose, scan, tf.where(moving, scan, surely))

    hanging = overhead_scan(body, free_space[..., OVERHANG], free_space[..., LOG_DEPTH], scan)
    barriers = occupancy.with_overhangs(body, state.barriers, pose, hanging, moving)
    drop = progress.drop
    if moving:
        evidence, edge = step_down(body, free_space[..., DROP], errors)
        # Unless it is plain, a step down must be seen twice.
        if (evidence > _SURE_DROP) | (tf.minimum(evidence, drop) > SUSPECTED_DROP):
            barriers = occupancy.with_step_down(body, barriers, pose, edge)
        drop = tf.maximum(evidence, _DROP_MEMORY * drop)

    saw_floor = tf.maximum(progress.saw_floor, tf.reduce_mean(number(scan > 0)))
    progress = progress._replace(saw_floor=saw_floor, drop=drop)
    return state._replace(floor=floor, barriers=barriers, progress=progress), scan
