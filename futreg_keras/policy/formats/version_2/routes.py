"""The cheapest way over the map: to the goal or, with none, to somewhere that has not been seen."""

import numpy as np
from keras import ops

from futreg_keras.layers.common import Tensor, serialisable
from futreg_keras.policy.formats.version_2.floor import CELL, cells_around, middle, middle_cell
from futreg_keras.policy.formats.version_2.rule import FAR, Rule, flag, length, look_up, rotate

_NEARBY = 11  # cells
_SOFTNESS = 0.012  # metres, of the soft minimum that measures the distance to obstacles


def _halved_share(mask: Tensor, side: int) -> Tensor:
    """At every second cell, the share of the `side` x `side` cells round it that `mask` marks."""
    index = np.arange(mask.shape[1])
    window = np.float32(abs(index[::2, None] - index) <= side // 2) / side
    return ops.matmul(ops.matmul(window, mask), window.T)


@serialisable
class CostToGo(Rule):
    """Value iteration on a grid half as fine as the map. Costs are in metres of open floor.

    A route may cross what has not been seen, since the robot will look before it steps there.

    Shapes: map, pose, track -> the cost from each cell and the cost of a metre in it, both
    [B, T, T], and the prospect [B, 1], which is the least cost from near the robot.
    """

    radius: float
    margin: float = 0.06
    comfort: float = 0.25  # Nearer to an obstacle than this, a metre costs more.
    discomfort_cost: float = 6.0
    blocked_cost: float = 40.0
    unseen_cost: float = 1.0
    target_radius: float = 0.25
    target_doubt: float = 0.1  # for each metre to the goal
    # A far goal may be misplaced into a wall, so a route may end short of it, at a cost.
    vague: float = 0.55  # for each metre beyond one
    short_cost: float = 2.5
    faint: float = 0.5  # A route may lead through obstacles seen only from afar.
    glimpsed: float = 0.25  # Floor seen from afar or long ago is worth a look, for want of better.
    second_look: float = 3.0
    small_gap: int = 3  # cells; unseen patches smaller than this could not hide a target
    surroundings: int = 25  # cells
    detour: float = 8.0  # for an unseen patch with floor all round it, as behind a box
    straying: float = 1.0  # for each metre from the start
    iterations: int = 80
    cell: float = CELL

    def call(self, grid: Tensor, pose: Tensor, track: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, y = cells_around(pose, grid.shape[1], self.cell)
        goal_x, goal_y, belief = (track[:, index, None, None] for index in range(3))
        from_goal = length(x - goal_x, y - goal_y) + FAR * flag(belief <= 0)
        # The target is solid too, but it is where the robot should go.
        distance = length(goal_x, goal_y)
        aside = from_goal > self.target_radius + self.target_doubt * (distance + 1)
        clearance = self._clearance(flag(aside & (grid < -self.faint)))
        rates = 1 + self.discomfort_cost * ops.square(ops.relu(1 - clearance / self.comfort))
        rates += self.blocked_cost * ops.sigmoid((self.margin - clearance) / _SOFTNESS)
        # A search only has to see into a narrow place, not to fit into it.
        unseen = _halved_share(flag(grid == 0), 3) > 0.95
        rates = ops.where(unseen, ops.where(belief > 0, rates + self.unseen_cost, 1.0), rates)

        from_goal = from_goal[:, ::2, ::2]
        beyond = from_goal - self.target_radius
        to_goal = from_goal + (self.short_cost - 1) * ops.relu(beyond)
        to_goal += FAR * flag(beyond > self.vague * ops.relu(distance - 1))
        ends = ops.where(belief > 0, to_goal, self._places_to_look(grid, pose))
        cost = self._spread(ops.minimum(ends, FAR), rates * (2 * self.cell))
        return cost, rates, ops.min(middle(cost, _NEARBY), (1, 2))[:, None]

    def _places_to_look(self, grid: Tensor, pose: Tensor) -> Tensor:
        """The cost of ending a search's route in each cell."""
        unseen = _halved_share(flag(grid == 0), self.small_gap) > 0.95
        glimpsed = _halved_share(flag((grid > 0) & (grid < self.glimpsed)), self.small_gap) > 0.95
        around = _halved_share(flag(grid > 0), self.surroundings)
        cost = ops.where(glimpsed, self.detour + self.second_look, FAR)
        cost = ops.where(unseen, self.detour * (1 - around), cost)
        axis = np.float32((np.arange(0, grid.shape[1], 2) - grid.shape[1] // 2) * self.cell)
        x, y = axis[:, None] + pose[:, 0, None, None], axis + pose[:, 1, None, None]
        return cost + self.straying * length(x, y)

    def _clearance(self, obstacles: Tensor) -> Tensor:
        """Metres from the robot's edge to the nearest obstacle, were it at every second cell."""
        reach = int((self.radius + self.comfort) / self.cell) + 1
        distances = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1]) * self.cell
        kernel = np.exp(np.maximum((self.radius - distances) / _SOFTNESS, -60))
        kernel = np.float32(np.minimum(kernel, 1e6))[..., None, None]
        nearness = ops.conv(obstacles[..., None], kernel, strides=2, padding="same")[..., 0]
        return -_SOFTNESS * ops.log(nearness + 1e-20)

    def _spread(self, cost: Tensor, straight: Tensor) -> Tensor:
        diagonal = straight * float(np.sqrt(2))

        def relax(_: Tensor, cost: Tensor) -> Tensor:
            edged = ops.pad(cost, [(0, 0), (1, 1), (1, 1)], constant_values=FAR)
            sides = ops.minimum(edged[:, 2:], edged[:, :-2])
            corners = ops.minimum(sides[:, :, 2:], sides[:, :, :-2])
            ends = ops.minimum(edged[:, 1:-1, 2:], edged[:, 1:-1, :-2])
            edges = ops.minimum(sides[:, :, 1:-1], ends)
            return ops.minimum(cost, ops.minimum(edges + straight, corners + diagonal))

        return ops.fori_loop(0, self.iterations, relax, cost)


@serialisable
class ValueSteps(Rule):
    """Values each step by the cheapest way on from its end: a turn, a straight leg, and the route.

    With a goal, it also likes to keep that in view. For the last `final` metres that, and getting
    nearer, is all that counts.

    Shapes: the two grids of `CostToGo`, pose, track, steps [B, K, 3] -> values [B, K], in metres.
    """

    final: float
    turn_cost: float = 0.35  # of a radian
    view_cost: float = 0.25  # of a radian between the heading and the goal
    leg: float = 0.25
    wrong_way: float = 3.0  # A poor leg costs this many times over, or it would beat turning round.
    headings: int = 36
    cell: float = CELL

    def call(
        self, cost: Tensor, rates: Tensor, pose: Tensor, track: Tensor, steps: Tensor
    ) -> Tensor:
        left = track[:, None, :2] - steps[..., :2]
        x, y = rotate(left[..., 0], left[..., 1], -steps[..., 2])
        askew, has_goal = ops.abs(ops.arctan2(y, x + 1e-6)), track[:, 2:3] > 0
        routed = self._routed(cost, rates, pose, steps) + self.view_cost * askew * flag(has_goal)
        is_final = has_goal & (length(track[:, :1], track[:, 1:2]) < self.final)
        return -ops.where(is_final, length(x, y) + self.turn_cost * askew, routed)

    def _routed(self, cost: Tensor, rates: Tensor, pose: Tensor, steps: Tensor) -> Tensor:
        yaw = pose[:, 2, None, None]
        dx, dy = rotate(steps[..., :1], steps[..., 1:2], yaw)
        offset = (pose[:, :2] - self.cell * middle_cell(pose, self.cell))[..., None, None]
        x, y = offset[:, 0] + dx, offset[:, 1] + dy
        # Any step takes a turn to decide, so over open floor a long one costs no more than none.
        step = length(dx, dy) * (self._along(rates, x, y, -dx, -dy) - 1)

        turns = np.linspace(-np.pi, np.pi, self.headings, endpoint=False, dtype="float32")
        heading = yaw + steps[..., 2:] + turns
        dx, dy = self.leg * ops.cos(heading), self.leg * ops.sin(heading)
        onward = self.leg * self._along(rates, x, y, dx, dy) + self._at(cost, x + dx, y + dy)
        best = ops.min(onward, -1, keepdims=True)
        turned = ops.min(self.wrong_way * (onward - best) + self.turn_cost * abs(turns), -1)
        # Near things, the grid's cost and a leg's disagree. Were a turn on the spot valued by the
        # more hopeful of them, the robot would put off every step through a tight place.
        moves = length(steps[..., :1], steps[..., 1:2]) > 1e-4
        onward = step + self._at(cost, x, y)
        return turned + ops.where(moves, onward, ops.maximum(onward, best))[..., 0]

    def _along(self, grid: Tensor, x: Tensor, y: Tensor, dx: Tensor, dy: Tensor) -> Tensor:
        return sum(self._at(grid, x + share * dx, y + share * dy) for share in (0.2, 0.5, 0.8)) / 3

    def _at(self, grid: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The grid between its cells, this far from the middle one."""
        side = grid.shape[1]
        x, y = x / (2 * self.cell) + side // 2, y / (2 * self.cell) + side // 2
        row, column = ops.floor(x), ops.floor(y)
        a, b, c, d = (look_up(grid, row * side + column + at) for at in (0, 1, side, side + 1))
        upper, lower = a + (y - column) * (b - a), c + (y - column) * (d - c)
        return upper + (x - row) * (lower - upper)
