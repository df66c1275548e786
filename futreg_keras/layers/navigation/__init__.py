"""The written rules of the `geometric` policy, as layers with no weights."""

# ruff: noqa: F401
from futreg_keras.layers.navigation.floor import FloorScan, Guard, MapFloor, MoveMap
from futreg_keras.layers.navigation.frames import CentralSquare, WarpFloor
from futreg_keras.layers.navigation.goal import LocateTarget, TrackGoal
from futreg_keras.layers.navigation.routes import CostToGo, ValueSteps
from futreg_keras.layers.navigation.sight import CheckSight, Compass
from futreg_keras.layers.navigation.steering import Steer
