"""The scripted expert: the only driver that sees the simulator's state."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from futreg_keras.body import IDEAL, Robot
from futreg_keras.poses import arc, compose, wrap
from futreg_keras.sim.scene import Room, Scene
from futreg_keras.sim.world import measure

_CELL = 0.08
_MOVES = ((0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (2, 1), (1, -2), (2, -1))
# Clearances in metres, for the ideal robot's radius.
_COMFORTABLE, _CAUTIOUS, _TIGHT = 0.42, 0.21, 0.2


@lru_cache(maxsize=2)
def _lattice(room: Room) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Grid points over the floor, and both ends of each edge between neighbours."""
    axes = [np.arange(-half, half, _CELL) for half in room.half_size]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), -1) + room.centre
    index = np.arange(points.size // 2).reshape(points.shape[:2])
    ends = [np.roll(index, (-i, -j), (0, 1))[2:-2, 2:-2].ravel() for i, j in _MOVES]
    return (
        points.reshape(-1, 2),
        np.tile(index[2:-2, 2:-2].ravel(), len(ends)),
        np.concatenate(ends),
    )


class Route:
    """Shortest paths to `goal` from anywhere, which keep well clear of everything in `scene`."""

    def __init__(self, scene: Scene, goal: np.ndarray, robot: Robot = IDEAL) -> None:
        self.scene, self.goal, self.robot = scene, goal, robot
        self._wider = measure(robot, "radius") - measure(IDEAL, "radius")
        self._points, first, second = _lattice(scene.room)
        clearance = self._clearance(self._points)
        self._is_tight = clearance < _TIGHT
        cost = 1 + 80 * np.maximum(_COMFORTABLE - clearance, 0) ** 2 + 100 * self._is_tight
        length = np.linalg.norm(self._points[first] - self._points[second], axis=-1)
        graph = coo_array(
            (length * (cost[first] + cost[second]), (first, second)), (len(cost),) * 2
        )
        _, self._next = dijkstra(graph, False, self._cell(goal), return_predecessors=True)

    def _clearance(self, points: np.ndarray) -> np.ndarray:
        return self.scene.clearance(points) - self._wider

    def _cell(self, point: np.ndarray) -> int:
        x, y = self._points.T
        return int(((x - point[0]) ** 2 + (y - point[1]) ** 2).argmin())

    def _cells_from(self, pose: np.ndarray) -> Iterator[int]:
        cell = self._cell(pose[:2])
        while cell >= 0:
            yield cell
            cell = self._next[cell]

    def is_passable(self, pose: np.ndarray) -> bool:
        """Whether the robot fits all along the path from `pose`, with some room to spare."""
        return not self._is_tight[list(self._cells_from(pose))].any()

    def bearing(self, pose: np.ndarray) -> float:
        """How far to turn so as to head for the furthest point of the path in comfortable reach."""
        cells = list(islice(self._cells_from(pose), 14))
        path = self._points[cells]
        if self._next[cells[-1]] < 0:
            path[-1] = self.goal
        clearance = self._clearance(np.linspace(pose[:2], path, 8))
        wanted = min(_COMFORTABLE, clearance[-1].min()) - 0.04
        reach = np.flatnonzero(clearance[1:].min(axis=0) >= wanted).max(initial=0)
        offset = path[min(max(reach, 3), len(path) - 1)] - pose[:2]
        return float(wrap(np.arctan2(offset[1], offset[0]) - pose[2]))

    def remaining(self, pose: np.ndarray) -> float:
        return float(np.linalg.norm(self.goal - pose[:2]))

    def step(self, pose: np.ndarray) -> np.ndarray:
        """A whole trial step along the route; zero on arrival."""
        bearing, remaining = self.bearing(pose), self.remaining(pose) - self.robot.stop_distance
        max_step, max_turn = self.robot.max_step, self.robot.max_radians
        in_view = np.radians(measure(self.robot, "field_of_view")) / 3
        if remaining < 0.05 and abs(bearing) < in_view:
            return np.zeros(3)
        turn = np.clip(bearing, -max_turn, max_turn)
        action = arc(np.clip(remaining, 0, max_step) * (abs(bearing) < 1.3 * max_turn), turn)
        safe = self._clearance(np.linspace(pose, compose(pose, action), 6)[1:, :2]).min()
        if safe < min(_CAUTIOUS, self._clearance(pose[:2])):
            return arc(0.1 * (abs(bearing) < 0.1), turn)
        return action
