"""The map of the floor that has been seen, and the guard that keeps the robot on it.

A map is [B, S, S], with S odd: positive for floor, negative for an obstacle, and zero where nothing
has been seen. Its axes are the x and y of the drive's first pose. It scrolls by whole cells, so it
never blurs, and the robot is always in its middle cell. `pose` [B, 3] is in that same frame.
"""

import numpy as np
from keras import ops

from futreg_keras.layers.common import Tensor, serialisable
from futreg_keras.pinhole import Camera
from futreg_keras.policy.formats.version_2.rule import Rule, flag, length, look_up, rotate

CELL = 0.06
STALE = 0.02  # Floor fades to this: it has been explored, but must be seen again to be driven on.


def middle_cell(pose: Tensor, cell: float) -> Tensor:
    """How many cells the map has scrolled along each axis: [B, 2]."""
    return ops.floor(pose[:, :2] / cell + 0.5)


def cells_around(pose: Tensor, side: int, cell: float) -> tuple[Tensor, Tensor]:
    """The x and y, in the robot's frame, of the middle `side` x `side` cells."""
    axis = np.float32((np.arange(side) - side // 2) * cell)
    offset = (pose[:, :2] - cell * middle_cell(pose, cell))[..., None, None]
    return rotate(axis[:, None] - offset[:, 0], axis[None] - offset[:, 1], -pose[:, 2, None, None])


def middle(grid: Tensor, side: int) -> Tensor:
    start = (grid.shape[1] - side) // 2
    return grid[:, start : start + side, start : start + side]


def free_ahead(scan: Tensor, ahead: Tensor, y: Tensor, slope: float) -> tuple[Tensor, Tensor]:
    """The scan toward places [B, M, N], and how far across it they lie: within one, if in view."""
    across = y / (ops.maximum(ahead, 1e-3) * slope)
    return look_up(scan, (ops.clip(across, -1, 1) + 1) * ((scan.shape[1] - 1) / 2) + 0.5), across


def widened(scan: Tensor) -> Tensor:
    """The scan, with every obstacle a ray wider on both sides."""
    edged = ops.concatenate([scan[:, :1], scan, scan[:, -1:]], 1)
    return ops.minimum(scan, ops.minimum(edged[:, 2:], edged[:, :-2]))


def scan_limits(camera: Camera, reach: float) -> tuple[float, float, float]:
    """A scan's nearest and furthest metres ahead of the lens, and its outermost ray's slope."""
    near, far = camera.locate(0, camera.floor_depth(np.array([0.97, -0.97])))[0] - camera.ahead
    return float(near), float(min(far, reach)), 0.96 * camera.spread * camera.tilt[0]


@serialisable
class FloorScan(Rule):
    """Like a laser scan: how far ahead of the lens the floor runs unbroken, from right to left.

    A ray whose nearest visible floor is covered gives zero.

    Shapes: the floor's logits [B, H, W] -> [B, rays].
    """

    camera: dict[str, float]
    reach: float
    rays: int = 48
    samples: int = 64

    def call(self, logits: Tensor) -> Tensor:
        camera, (height, width) = Camera(**self.camera), logits.shape[1:]
        near, far, slope = scan_limits(camera, self.reach)
        ahead = np.linspace(near**-0.5, far**-0.5, self.samples) ** -2
        slopes = np.linspace(-slope, slope, self.rays)[:, None]
        u, v = camera.project(ahead + camera.ahead, ahead * slopes)
        rows = np.clip((v + 1) * height / 2 - 0.5, 0, height - 1)
        between = np.maximum(1 - abs(rows[:, None] - np.arange(height)), 0)
        columns = np.clip((u + 1) * width / 2, 0, width - 1).astype(int)
        lines = ops.reshape(ops.matmul(np.float32(between), logits), (-1, self.samples * width))
        floor = ops.take(lines, np.int32(np.arange(self.samples) * width + columns), axis=1) > 0
        unbroken = flag(ops.cumsum(1 - flag(floor), axis=2) < 0.5)
        # Widened, or a chair's leg could fall between two cells.
        return widened(ops.max(unbroken * np.float32(ahead), axis=2))


@serialisable
class MapFloor(Rule):
    """Adds a scan to the map. Near sightings replace what was known, and far ones only sway it.

    The floor just ahead is below the frame. It counts as weakly seen if the floor beyond it is, as
    only something flat could hide there. That never outweighs an obstacle seen from further off.

    Shapes: map, pose, scan [B, rays], and whether to trust the scan [B, 1] -> map.
    """

    camera: dict[str, float]
    reach: float
    radius: float
    cell: float = CELL
    start_margin: float = 0.12  # The robot is put down with this much room around it.
    thickness: float = 0.15  # of an obstacle that is near
    thickness_per_metre: float = 0.1
    trust_range: float = 1.5  # where a sighting counts as much as all before it
    obstacle_weight: float = 1.5
    hidden_floor: float = 0.1
    glimpse: float = 0.15  # Any weaker evidence is a guess.
    flat: float = 0.06  # metres; what hides under a line of sight this low is no obstacle
    hidden_obstacle: float = 0.45
    floor_rate: float = 0.45
    obstacle_rate: float = 0.8
    least_floor: float = 0.1  # as a share of the nearest visible distance

    def call(self, grid: Tensor, pose: Tensor, scan: Tensor, trusted: Tensor) -> Tensor:
        camera = Camera(**self.camera)
        near, far, slope = scan_limits(camera, self.reach)
        side = min(2 * int(far * np.hypot(1, slope) / self.cell) + 1, grid.shape[1])
        known, (x, y) = middle(grid, side), cells_around(pose, side, self.cell)
        ahead = x - camera.ahead
        free, across = free_ahead(scan, ahead, y, slope)

        behind = ops.maximum(free, near) + self.thickness + self.thickness_per_metre * free
        seen = (ops.abs(across) < 1) & (ahead > 0) & (ahead < ops.minimum(behind, far - self.cell))
        is_floor = ahead < free
        rate = 1 / (1 + ops.square(ahead / self.trust_range))
        toward_obstacle = self.obstacle_rate * (-self.obstacle_weight - known)
        visible = rate * ops.where(is_floor, self.floor_rate * (1 - known), toward_obstacle)
        open_beyond = free > near * (1 + self.least_floor)
        was_seen = known > self.glimpse
        guessed = open_beyond & (known > -self.glimpse - self.hidden_obstacle)
        weak = ops.relu(self.hidden_floor - known) * flag(guessed)
        hidden = ops.where(is_floor, weak, -self.hidden_obstacle * (1 - 0.7 * flag(was_seen)))
        grazed = open_beyond & (camera.height * (1 - ahead / near) < self.flat)
        change = (
            ops.where((ahead < near) & ~grazed, hidden, visible) * flag(seen) * trusted[..., None]
        )

        distance = length(x, y)
        starting = flag(ops.max(ops.abs(known), axis=(1, 2), keepdims=True) == 0)
        change += self.hidden_floor * starting * flag(distance < self.radius + self.start_margin)
        updated = ops.clip(known + change, -self.obstacle_weight, 1)
        # An obstacle is marked several cells deep, so a lone cell is what is left of a mistake.
        lone = ops.average_pool(flag(updated <= 0)[..., None], 3, 1, "same")[..., 0] < 1.5 / 9
        updated = ops.where(lone & (updated <= 0), self.hidden_floor, updated)
        updated = ops.where(distance < self.radius, 1.0, updated)
        border = (grid.shape[1] - side) // 2
        return grid + ops.pad(updated - known, [(0, 0), (border, border), (border, border)])


@serialisable
class MoveMap(Rule):
    """Carries the map and the pose through an action. Floor fades, since odometry drifts.

    Shapes: map, pose, action [B, 3] -> map, pose.
    """

    fade: float = 0.1  # for each metre driven
    cell: float = CELL

    def call(self, grid: Tensor, pose: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        move = rotate(action[:, :1], action[:, 1:2], pose[:, 2:])
        after = pose + ops.concatenate([*move, action[:, 2:]], 1)
        shift = middle_cell(after, self.cell) - middle_cell(pose, self.cell)
        index = np.arange(grid.shape[1], dtype="float32")
        rows = flag(index[:, None] + shift[:, 0, None, None] == index)
        columns = flag(index + shift[:, 1, None, None] == index[:, None])
        faded = grid - self.fade * length(action[:, :1], action[:, 1:2])[..., None]
        grid = ops.where(grid > 0, ops.maximum(faded, STALE), grid)
        return ops.matmul(ops.matmul(rows, grid), columns), after


@serialisable
class Guard(Rule):
    """Which steps would take the robot, and a margin round it, off the floor that it has seen.

    Cells that a step only moves away from do not count, so it can always leave a tight place. Round
    a `goal` (x, y, margin), its own margin holds in place of the usual one, unless it is zero.

    Shapes: map, pose, goal [B, 3], steps [B, K, 3] -> three of [B, K]: whether a step meets an
    obstacle, whether it meets an unseen cell, and the side on which those lie (positive is left).
    """

    radius: float
    max_step: float
    margin: float = 0.06
    goal_radius: float = 0.4
    most_margin: float = 0.15
    cell: float = CELL

    def call(
        self, grid: Tensor, pose: Tensor, goal: Tensor, steps: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        reach = self.radius + max(self.margin, self.most_margin) + self.max_step
        side = 2 * int(reach / self.cell + 2) + 1
        x, y = cells_around(pose, side, self.cell)
        x, y, known = (ops.reshape(one, (-1, 1, side**2)) for one in (x, y, middle(grid, side)))
        dx, dy = steps[..., :1], steps[..., 1:2]
        along = (x * dx + y * dy) / (dx * dx + dy * dy + 1e-9)
        nearest = ops.minimum(along, 1.0)
        gap = length(x - nearest * dx, y - nearest * dy)
        goal_x, goal_y, own = (goal[:, index, None, None] for index in range(3))
        at_goal = (length(x - goal_x, y - goal_y) < self.goal_radius) & (own > 0)
        margin = ops.where(at_goal, ops.minimum(own, self.most_margin), self.margin)
        swept = flag((gap < self.radius + margin) & (gap < length(x, y) - self.cell / 8))
        swept *= flag(along > 0)
        unseen = swept * flag((known >= 0) & (known < 1.5 * STALE))
        blocked = swept * (1 - flag(known >= 0))
        return ops.max(blocked, -1), ops.max(unseen, -1), ops.sum(unseen * y, -1)
