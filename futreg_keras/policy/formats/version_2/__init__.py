"""The navigator's rules in format 2, which saved each as a layer with no weights."""

# ruff: noqa: F401
from futreg_keras.policy.formats.version_2.floor import FloorScan, Guard, MapFloor, MoveMap
from futreg_keras.policy.formats.version_2.frames import CentralSquare, WarpFloor
from futreg_keras.policy.formats.version_2.goal import LocateTarget, TrackGoal
from futreg_keras.policy.formats.version_2.routes import CostToGo, ValueSteps
from futreg_keras.policy.formats.version_2.sight import CheckSight, Compass
from futreg_keras.policy.formats.version_2.steering import Steer
