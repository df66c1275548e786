"""The finder's loss, for the labels that target_views.py makes."""

from keras import ops

from futreg_keras.layers.common import Tensor

_MISSED = 0.003  # the chance that a target is out of sight though the robot drove straight to it
_HIDDEN = 0.3  # and where it went round something
_TWICE = 0.02  # that it is elsewhere in the frame too, as in a pasted background
_STRAY = 0.3  # that a frame shows a target that its run is not about
_STRAY_WEIGHT = 0.1  # Such frames far outnumber the target's own.


def finder_loss(labels: Tensor, cells: Tensor) -> Tensor:
    """Some cell near the goal must claim the named target, and range it; none elsewhere may.

    Nobody says which cell, and other targets may stand anywhere, so the other terms are bounded.
    """
    count, targets = labels.shape[1] * labels.shape[2], cells.shape[-1] - 2
    labels, cells = (
        ops.reshape(labels, (-1, count, 5)),
        ops.reshape(cells, (-1, count, 2 + targets)),
    )
    prior, near = labels[..., :1], ops.sign(labels[..., :1])
    named = ops.cast(labels[:, 0, 3:4] == ops.arange(targets, dtype="float32"), "float32")
    odds = ops.exp(ops.clip(cells[..., 2:], -30, 30))
    centred, inside, outside = (ops.sum(odds * mask, 1) for mask in (prior, near, 1 - near))

    missed = ops.where(labels[:, 0, 4:] > 0, _HIDDEN, _MISSED)
    found = (ops.log1p(inside) - ops.log(centred + missed)) * ops.max(near, 1)
    own = found - ops.log(_TWICE + (1 - _TWICE) / (1 + outside))
    # Only the target's middle is surely no other, or it would learn to hide its neighbours.
    others = ops.log1p(ops.sum(odds * prior**4, 1)) - _STRAY_WEIGHT * ops.log(
        _STRAY + (1 - _STRAY) / (1 + outside)
    )

    claims = ops.sum(odds * named[:, None], -1) * near[..., 0]
    claims = ops.stop_gradient(claims / (ops.sum(claims, 1, keepdims=True) + missed))
    errors = ops.abs(cells[..., :2] - labels[..., 1:3])
    placing = ops.sum(claims * (4 * errors[..., 0] + 3 * errors[..., 1]), 1)
    return ops.sum(named * own + (1 - named) * others, -1) + placing
