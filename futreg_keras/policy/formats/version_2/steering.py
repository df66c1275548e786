"""Which step to take, and when to stop."""

import numpy as np
from keras import ops

from futreg_keras.layers.action import pick
from futreg_keras.layers.common import Tensor, serialisable
from futreg_keras.policy.formats.version_2.rule import FAR, Rule, flag, length

# Steps taken, turns spent in sweeps, the last turn on the spot, such turns in a row, reversals.
HABIT_SIZE = 5
SEARCHING, APPROACHING, ARRIVED, NOT_FOUND, BLIND = range(5)


@serialisable
class Steer(Rule):
    """Takes the best step that the guard allows, and says when to stop or to give up.

    A search begins with a glance to the left and a sweep to the right. If the best step leads over
    unseen floor, the robot turns to look there. Turns on the spot grow dearer while it stays in one
    place, and it changes their direction only so often, so it cannot dither for ever.

    Shapes: values [B, K], steps [B, K, 3], the three of `Guard`, sure, the prospect of `CostToGo`,
    pose, track, doubt and habits -> action [B, 3], status [B], habits.
    """

    stop_distance: float
    max_turn: float  # radians
    stop_slack: float = 0.02
    blocked_slack: float = 0.13  # if the guard lets it go no nearer
    second_looks: int = 2  # which it first takes, in case what blocks it is a mistake
    facing: float = 0.3  # radians
    aim_within: float = 0.75  # metres from the stop, within which it turns to a goal that is
    askew: float = 0.4  # this many radians off: it cannot range what is only half in view
    sweeps: int = 2
    second_sweep: float = 1.2  # metres from the start, where it sees behind what stood in the way
    patience: int = 140  # steps, after which it gives up unless it has more than a hunch
    hunch: float = 3.5  # a belief
    hopeless: float = 40.0  # a cost from which on there is nowhere left to look
    look_worth: float = 0.15
    stall_cost: float = 0.03
    reversals: int = 2

    def call(
        self,
        values: Tensor,
        steps: Tensor,
        guard: list[Tensor],
        sure: Tensor,
        prospect: Tensor,
        pose: Tensor,
        track: Tensor,
        doubt: Tensor,
        habits: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        taken, swept, spun, stalled, reversed_ = ops.split(habits, HABIT_SIZE, 1)
        step = self._best(values, steps, guard, spun, stalled, reversed_)

        has_goal = track[:, 2:3] > 0
        distance, bearing = length(track[:, :1], track[:, 1:2]), _bearing(track)
        straight = flag(ops.abs(steps[..., 2]) < 1e-4) * (1 - guard[0])
        held_back = (ops.max(straight, 1)[:, None] <= 0) & (stalled >= self.second_looks)
        slack = ops.where(held_back, self.blocked_slack, self.stop_slack)
        there = has_goal & (distance < self.stop_distance + slack)
        faces = ops.abs(bearing) < self.facing
        arrived = there & faces & (sure > 0)
        closing_in = has_goal & (distance < self.stop_distance + self.aim_within)
        # Not while the plan is turning it away, or it could never go round anything.
        aims = closing_in & (ops.abs(bearing) > self.askew) & (spun * bearing >= 0)
        aims = aims & (reversed_ == 0)
        # Until it is sure, it takes another look from a little to the side.
        aim = ops.where(faces, bearing - _sign(bearing) * self.facing / 2, bearing)
        step = ops.where(there | aims, _spin(ops.clip(aim, -self.max_turn, self.max_turn)), step)

        has_left = length(pose[:, :1], pose[:, 1:2]) > self.second_sweep
        sweeps = ops.minimum(1 + flag(has_left), self.sweeps)
        sweeping = ~has_goal & (swept < sweeps * (2 * np.pi / self.max_turn - 0.6))
        step = ops.where(sweeping, _spin(ops.where(swept > 0, -1.0, 1.0) * self.max_turn), step)
        exhausted = (prospect > self.hopeless) & ~sweeping
        overdue = (taken >= self.patience) & (track[:, 2:3] < self.hunch)
        gives_up = (~has_goal & exhausted) | overdue
        step = ops.where(gives_up | (doubt > 0), _spin(_sign(spun) * self.max_turn), step)
        action = ops.where(arrived, 0.0, step)

        status = ops.where(gives_up, NOT_FOUND, ops.where(has_goal, APPROACHING, SEARCHING))
        status = ops.where(doubt >= 1, BLIND, ops.where(arrived, ARRIVED, status))
        spins = flag(length(action[:, :1], action[:, 1:2]) < 1e-4)
        counted = spins * flag(~sweeping)
        reversed_ = counted * (reversed_ + flag(action[:, 2:] * spun < 0))
        habits = [taken + 1, swept + flag(sweeping), spins * action[:, 2:]]
        habits += [counted * (stalled + 1), reversed_]
        return action, ops.cast(status[:, 0], "int32"), ops.concatenate(habits, 1)

    def _best(
        self,
        values: Tensor,
        steps: Tensor,
        guard: list[Tensor],
        spun: Tensor,
        stalled: Tensor,
        reversed_: Tensor,
    ) -> Tensor:
        blocked, unseen, side = guard
        spins, turns = flag(length(steps[..., 0], steps[..., 1]) < 1e-4), steps[..., 2]
        values = ops.maximum(values - ops.max(values, 1, keepdims=True), -self.hopeless)
        # However long it has stood here, a turn on the spot must beat a step that is struck out.
        values -= spins * ops.minimum(self.stall_cost * stalled * stalled / 4, FAR / 4)
        values -= FAR * blocked
        wish = pick(values, ops.stack([unseen, side, values], -1))
        looks = spins * wish[:, :1] * flag(turns * _sign(wish[:, 1:2]) > 0.99 * self.max_turn)
        values = ops.where(looks > 0, wish[:, 2:] - self.look_worth / 2, values)
        values -= self.look_worth * spins * wish[:, :1] * (1 - looks)
        undoes = spins * flag((turns * spun < 0) & (reversed_ >= self.reversals))
        return pick(values - FAR * unseen - FAR / 2 * undoes, steps)


def _bearing(track: Tensor) -> Tensor:
    return ops.arctan2(track[:, 1:2], track[:, :1] + 1e-6)


def _sign(value: Tensor) -> Tensor:
    return ops.where(value > 0, 1.0, -1.0)


def _spin(turn: Tensor) -> Tensor:
    return turn * np.float32([0, 0, 1])
