"""From what the finder says of each cell of a frame to one goal, fused over many frames."""

import numpy as np
from keras import ops

from futreg_keras.layers.action import pick
from futreg_keras.layers.common import Tensor, serialisable
from futreg_keras.pinhole import Camera, centres
from futreg_keras.policy.formats.version_2.floor import free_ahead, scan_limits, widened
from futreg_keras.policy.formats.version_2.rule import FAR, Rule, flag, length


@serialisable
class LocateTarget(Rule):
    """Each cell's claim about the named target: x and y in the robot's frame, its logit, and the
    highest logit of any other target.

    If the floor ends about where a near target is claimed, that ranges it better than the finder.
    `foot_gaps` are the metres from that end of the floor to each target's centre.

    Shapes: [B, H, W, 2 + targets] (offset in u, log depth, logits), target, scan -> [B, H * W, 4].
    """

    camera: dict[str, float]
    reach: float
    foot_gaps: list[float]
    foot_weight: float = 0.9
    foot_within: float = 1.5  # metres
    foot_ratio: float = 1.5
    foot_near: float = 1.1  # metres, within which the floor is believed down to `least_ratio`
    least_ratio: float = 0.6
    foot_slack: float = 0.04

    @property
    def targets(self) -> int:
        return len(self.foot_gaps)

    def call(self, cells: Tensor, target: Tensor, scan: Tensor) -> Tensor:
        camera, (height, width) = Camera(**self.camera), cells.shape[1:3]
        named = flag(target[:, None] == ops.arange(self.targets))[:, None, None]
        u, depth = centres(width) + cells[..., 0], ops.exp(ops.clip(cells[..., 1], -2, 3))
        x, y = camera.locate(u, depth)
        ahead = ops.maximum(x - camera.ahead, 0.05)
        near, _, slope = scan_limits(camera, self.reach)
        foot, across = free_ahead(widened(scan), ahead, y, slope)
        ratio = (ops.maximum(foot, near) + ops.sum(named * np.float32(self.foot_gaps), -1)) / ahead
        ratio = ops.where(foot > 0, ratio, ops.minimum(ratio, 1.0))  # Its foot is below the frame.
        least = ops.where(ahead < self.foot_near, self.least_ratio, 1 / self.foot_ratio)
        fits = (ratio > least) & (ratio < self.foot_ratio) & (ahead < self.foot_within)
        # The floor often seems to end a little early. If it ends much earlier, it is safer to stop.
        nearer = ops.minimum((1 + ratio) / 2, ratio * (1 + self.foot_slack))
        change = ops.where(ratio < 1, nearer - 1, self.foot_weight * (ratio - 1))
        scale = 1 + change * flag(fits & (ops.abs(across) < 1))
        claims = [camera.ahead + scale * ahead, scale * y, ops.sum(cells[..., 2:] * named, -1)]
        claims.append(ops.max(cells[..., 2:] - FAR * named, -1))
        return ops.reshape(ops.stack(claims, -1), (-1, height * width, 4))


@serialisable
class TrackGoal(Rule):
    """Keeps a goal for as long as the frames bear it out. Beliefs and sightings are log odds.

    A goal that a closer look does not bear out is dismissed, and that place needs more evidence
    from then on. The robot is sure of a goal after several sightings, while it sees it. Over the
    last few steps to one that it was certain of, it is enough that something still stands there.

    Shapes: track, claims [B, N, 4], scan, whether to trust the frame [B, 1] -> track, sure [B, 1],
    and this frame's strongest sighting [B, 3].
    """

    camera: dict[str, float]
    reach: float
    across: float = 0.12  # Claims agree within these shares of their distance, and a little.
    along: float = 0.5
    adopt_above: float = -1.0  # the sighting that makes a new goal,
    keep_above: float = -2.0  # that bears one out,
    sure_above: float = 0.5  # and that it takes to arrive
    weak_belief: float = 2.0  # A weaker belief does not last, even if something may hide the goal.
    sure_belief: float = 4.0
    known_belief: float = 5.6  # beyond which it is enough that something stands at a close goal
    most_belief: float = 6.0
    most_gain: float = 2.0  # of belief, from one frame
    miss: float = 1.5  # lost when a near goal should be seen and is not
    fade: float = 0.12  # at each step while the goal is hidden
    bearing_gain: float = 0.7
    range_gain: float = 0.55
    nearing_gain: float = 0.75
    most_retreat: float = 0.25  # A target that is half in view looks further away than it is.
    held_within: float = 0.55  # metres, within which only floor seen up to a goal can move it back
    target_gap: float = 0.25  # the most from the floor's end to a target's centre
    far_bonus: float = 1.0  # for each metre from two to four: a few pixels are worth a closer look
    beyond_floor: float = 1.5  # but not if they are this many times as far as the floor runs
    close_within: float = 0.6  # metres, within which a sighting must pass `close_above` to count
    close_above: float = 1.5
    weak_loss: float = 0.3
    plain_within: float = 1.3
    dismiss_within: float = 1.8
    dismissed_radius: float = 0.6
    dismissed_penalty: float = 4.0
    target_size: float = 0.45  # An obstacle this near to the goal is taken to be the target.

    def call(
        self, track: Tensor, claims: Tensor, scan: Tensor, trusted: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        goal, belief, dismissed = track[:, :2], track[:, 2:3], track[:, 3:]
        penalty = self._penalty(claims[..., :2], dismissed, scan)
        claims = claims - (penalty + FAR * (1 - trusted))[..., None] * np.float32([0, 0, 1, 1])

        tracking = belief > 0
        again, support, other = self._sighting(claims, goal)
        confirmed = tracking & (support > self.keep_above)
        near = length(goal[:, :1], goal[:, 1:]) < self.dismiss_within
        miss = ops.where(near, self.miss, self.miss / 3)
        free, in_frame, is_open = self._toward(goal[:, None], scan)
        in_plain_view = in_frame & is_open
        loss = ops.where(in_frame & (belief < self.weak_belief), self.miss / 3, self.fade)
        loss = ops.where(in_plain_view, miss, loss) * trusted
        # From very near, a target is easily missed, and a plain surface can look like one.
        close = length(goal[:, :1], goal[:, 1:]) < self.close_within
        still_there = close & in_plain_view & (free < goal[:, :1]) & (other < self.sure_above)
        still_there = still_there & (belief > self.known_belief) & (trusted > 0)
        gain = support - ops.where(close, self.close_above, self.adopt_above)
        belief += ops.where(confirmed, ops.clip(gain, -self.weak_loss, self.most_gain), -loss)
        belief = ops.where(still_there, self.most_belief, ops.clip(belief, 0, self.most_belief))
        goal = ops.where(confirmed, self._fused(goal, again, free), goal)

        refuted = tracking & (belief <= 0) & near & in_plain_view & (trusted > 0)
        dismissed = ops.where(refuted, ops.append(goal, dismissed[:, :-2], 1), dismissed)

        fresh, strength, _ = self._sighting(claims, pick(claims[..., 2], claims[..., :2]))
        rival = ops.maximum(belief, ops.where(confirmed, support + self.most_gain, -FAR))
        adopt = strength > ops.where(belief > 0, rival, self.adopt_above)
        goal = ops.where(adopt, fresh, goal)
        belief = ops.where(adopt, ops.clip(strength, self.miss, self.most_gain + 1), belief)
        sure = confirmed & (support > self.sure_above) & (belief >= self.sure_belief)
        sure = sure | (still_there & ~adopt)
        track = ops.concatenate([goal * flag(belief > 0), belief, dismissed], 1)
        return track, flag(sure), ops.append(fresh, strength, 1)

    def _penalty(self, places: Tensor, dismissed: Tensor, scan: Tensor) -> Tensor:
        """The log odds against a claim at each of the `places` [B, N, 2]."""
        x, y = dismissed[:, None, 0::2], dismissed[:, None, 1::2]
        gaps = length(places[..., :1] - x, places[..., 1:] - y) + FAR * flag(length(x, y) < 1e-4)
        penalty = self.dismissed_penalty * flag(ops.min(gaps, -1) < self.dismissed_radius)
        furthest = self.beyond_floor * self._toward(places, scan)[0]
        distance = ops.minimum(length(places[..., 0], places[..., 1]), furthest)
        return penalty - self.far_bonus * ops.clip(distance - 2, 0, 2)

    def _sighting(self, claims: Tensor, place: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean place [B, 2] of the claims that agree with `place`, and their joint logits for
        the named target and for any other."""
        x, y = place[:, :1], place[:, 1:2]
        distance, dx, dy = length(x, y), claims[..., 0] - x, claims[..., 1] - y
        beside = ops.abs(dy * x - dx * y) / distance < self.across * (distance + 1)
        beyond = ops.abs(dx * x + dy * y) / distance < self.along * (distance + 0.3)
        logits = claims[..., 2:] - FAR * (1 - flag(beside & beyond)[..., None])
        mean = ops.sum(ops.softmax(logits[..., 0])[..., None] * claims[..., :2], 1)
        own, other = ops.split(ops.logsumexp(logits, 1), 2, 1)
        # Near enough to be told from its neighbours, it must be more like this target than another.
        is_plain = flag(length(mean[:, :1], mean[:, 1:]) < self.plain_within)
        return mean, own - 2 * is_plain * ops.relu(other - own), other

    def _fused(self, goal: Tensor, seen: Tensor, free: Tensor) -> Tensor:
        mean = goal + self.bearing_gain * (seen - goal)
        old, new, between = (length(one[:, :1], one[:, 1:]) for one in (goal, seen, mean))
        retreat = self.most_retreat * old * ops.clip(old - self.held_within, 0, 1)
        change = ops.minimum(new - old, ops.maximum(retreat, free + self.target_gap - goal[:, :1]))
        gain = ops.where(change < 0, self.nearing_gain, self.range_gain)
        return mean / between * (old + gain * change)

    def _toward(self, places: Tensor, scan: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For `places` [B, N, 2]: how far ahead the floor runs toward them, whether they are in the
        frame, and whether it runs about up to them."""
        camera = Camera(**self.camera)
        near, far, slope = scan_limits(camera, self.reach)
        ahead = places[..., 0] - camera.ahead
        found = free_ahead(widened(scan), ahead[..., None], places[..., 1:], slope)
        free, across = (one[..., 0] for one in found)
        open_to = ops.minimum(ahead / (1 + self.along / 2), far) - self.target_size
        return free + camera.ahead, ops.abs(across) < 0.85, ops.maximum(free, near) > open_to
