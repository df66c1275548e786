"""The scripted expert: the only driver that sees the simulator's state."""

from functools import lru_cache

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from futreg_keras.poses import MAX_DISTANCE, MAX_TURN, arc, compose, wrap
from futreg_keras.sim.scene import ROBOT_RADIUS, Room, Scene

STAND_OFF = 0.4

_CELL = 0.08
_MOVES = ((0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (2, 1), (1, -2), (2, -1))
_COMFORT = 0.42


@lru_cache(maxsize=2)
def _lattice(room: Room) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Grid points over the floor, and both ends of each edge between neighbours."""
    axes = [np.arange(-half, half, _CELL) for half in room.half_size]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
    index = np.arange(points.size // 2).reshape(points.shape[:2])
    ends = [np.roll(index, (-i, -j), (0, 1))[2:-2, 2:-2].ravel() for i, j in _MOVES]
    return (
        points.reshape(-1, 2),
        np.tile(index[2:-2, 2:-2].ravel(), len(ends)),
        np.concatenate(ends),
    )


class Route:
    """Shortest paths to `goal` from anywhere, with a wide berth round everything in `scene`."""

    def __init__(self, scene: Scene, goal: np.ndarray) -> None:
        self.scene, self.goal = scene, goal
        self._points, first, second = _lattice(scene.room)
        clearance = scene.clearance(self._points)
        toll = 1 + 80 * np.maximum(_COMFORT - clearance, 0) ** 2 + 100 * (clearance < 0.2)
        length = np.linalg.norm(self._points[first] - self._points[second], axis=-1)
        graph = coo_array(
            (length * (toll[first] + toll[second]), (first, second)), (len(toll),) * 2
        )
        _, self._next = dijkstra(graph, False, self._cell(goal), return_predecessors=True)

    def _cell(self, point: np.ndarray) -> int:
        return int(np.square(self._points - point).sum(-1).argmin())

    def bearing(self, pose: np.ndarray) -> float:
        """How far to turn so as to head for the furthest point of the path in comfortable reach."""
        cells = [self._cell(pose[:2])]
        while len(cells) < 14 and self._next[cells[-1]] >= 0:
            cells.append(self._next[cells[-1]])
        path = self._points[cells]
        if self._next[cells[-1]] < 0:
            path[-1] = self.goal
        clearance = self.scene.clearance(np.linspace(pose[:2], path, 8))
        wanted = min(_COMFORT, clearance[-1].min()) - 0.04
        reach = np.flatnonzero(clearance[1:].min(axis=0) >= wanted).max(initial=0)
        offset = path[min(max(reach, 3), len(path) - 1)] - pose[:2]
        return float(wrap(np.arctan2(offset[1], offset[0]) - pose[2]))

    def remaining(self, pose: np.ndarray) -> float:
        return float(np.linalg.norm(self.goal - pose[:2]))

    def step(self, pose: np.ndarray) -> np.ndarray:
        """A whole trial step along the route; zero on arrival."""
        bearing, remaining = self.bearing(pose), self.remaining(pose) - STAND_OFF
        if remaining < 0.05 and abs(bearing) < MAX_TURN:
            return np.zeros(3)
        turn = np.clip(bearing, -MAX_TURN, MAX_TURN)
        action = arc(np.clip(remaining, 0, MAX_DISTANCE) * (abs(bearing) < 1.3 * MAX_TURN), turn)
        safe = self.scene.clearance(np.linspace(pose, compose(pose, action), 6)[1:, :2]).min()
        if safe < min(ROBOT_RADIUS + 0.06, self.scene.clearance(pose[:2])):
            return arc(0.1 * (abs(bearing) < 0.1), turn)
        return action
