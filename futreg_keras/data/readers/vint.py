"""The GNM, ViNT and NWM layout: `0.jpg`, `1.jpg`, ... and `traj_data.pkl`."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from futreg_keras.data.readers.camera_info import Calibration
from futreg_keras.data.readers.frames import Size, numbered_images, run_of_images
from futreg_keras.data.run import Run


def read_vint(file: Path, size: Size, calibration: Calibration | None) -> Run:
    try:
        with open(file, "rb") as stream:
            content = _PlainUnpickler(stream, encoding="latin1").load()
        if not isinstance(content, dict) or not {"position", "yaw"} <= content.keys():
            raise ValueError("it is not a dict with 'position' and 'yaw'")
        position, yaw = _numbers(content["position"]), _numbers(content["yaw"])
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ValueError(f"the pickle is damaged or refused: {error}") from error
    if position.ndim != 2 or position.shape[1] not in (2, 3) or yaw.size != len(position):
        raise ValueError(
            "'position' must be [T, 2] or [T, 3], with one 'yaw' for each. "
            f"Received: shapes {position.shape} and {yaw.shape}"
        )
    images = numbered_images(file.parent, "", 1, len(position))
    return run_of_images(images, size, calibration, np.column_stack([position[:, :2], yaw.ravel()]))


class _Pickled:
    """What a pickle says about a NumPy array, scalar or dtype.

    NumPy's own unpickling trusts its input with raw memory, so it is never called.
    """

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy":
            if name in ("ndarray", "dtype", "_reconstruct", "scalar", "_frombuffer"):
                return _Pickled
        elif (module, name) == ("_codecs", "encode"):  # How protocol 2 writes bytes.
            return lambda text, _: text
        elif (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        raise ValueError(f"it asks for {module}.{name}; only arrays and plain containers are read")


def _numbers(value: Any) -> np.ndarray:
    """Floats from nested lists and arrays, such as SACSoN's object arrays of small arrays."""
    if isinstance(value, list | tuple):
        return np.array([_numbers(item).squeeze() for item in value])
    if not isinstance(value, _Pickled):
        return np.array(float(value))
    if value.state:
        _, shape, dtype, fortran, data = value.state
    elif len(value.arguments) == 2:
        (dtype, data), shape, fortran = value.arguments, (), False
    else:
        data, dtype, shape, order = value.arguments
        fortran = order == "F"
    code, byte_order = dtype.arguments[0], dtype.state[1]
    if code.startswith("O"):
        items = _numbers(data)
        return items.reshape(*shape, *items.shape[1:])
    if code[0] not in "fiu":
        raise ValueError(f"it holds an array of {code}, not of numbers")
    flat = np.frombuffer(
        data.encode("latin1") if isinstance(data, str) else data, byte_order + code
    )
    return flat.astype(float).reshape(shape, order="F" if fortran else "C")
