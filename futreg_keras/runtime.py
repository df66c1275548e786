"""Where files live, and the settings that TensorFlow and MuJoCo read as they load."""

import contextlib
import ctypes.util
import importlib
import logging
import os
import platform
import sys
import warnings
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).resolve().parent
_IN_CHECKOUT = not (_PACKAGE / "notebooks").is_dir()  # A wheel carries them in the package.
_ROOT = _PACKAGE.parent if _IN_CHECKOUT else _PACKAGE
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_IMPORT_FIRST = "Restart Python (or the notebook's kernel) and import futreg_keras first."


def workspace() -> Path:
    """Where caches and results go: $FUTREG_WORKSPACE, else a checkout's data/, else ./data."""
    default = _ROOT / "data" if _IN_CHECKOUT else "data"
    return Path(os.environ.get("FUTREG_WORKSPACE") or default).expanduser().resolve()


def published() -> Path:
    """The folder of published figures and tables, with the records they are drawn from."""
    return _ROOT / "figures"


def notebooks() -> Path:
    """The folder of notebooks as they ship."""
    return _ROOT / "notebooks"


def headless() -> bool:
    """Whether this is Linux with no display, where MuJoCo has to render through EGL."""
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.platform == "linux" and not display


def configure() -> None:
    """Prepare the process. `import futreg_keras` calls this; it loads no large library."""
    if "keras" in sys.modules and sys.modules["keras"].backend.backend() != "tensorflow":
        raise ImportError(f"futreg_keras needs Keras's TensorFlow backend. {_IMPORT_FIRST}")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ["TF_USE_LEGACY_KERAS"] = "1"  # For tf_agents; `import keras` is still Keras 3.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Faster convolutions on a CPU.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Or the first notebook takes a GPU's whole memory, from the renderer and from the others.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("LP_NUM_THREADS", "0")  # Mesa draws small frames faster on one thread.
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each training step returns its buffers to the system and faults them in anew.
        for setting, megabytes in (
            (_M_TRIM_THRESHOLD, 512),
            (_M_TOP_PAD, 64),
            (_M_MMAP_THRESHOLD, 32),
        ):
            ctypes.CDLL(None).mallopt(setting, megabytes << 20)
    if headless() and not os.environ.get("MUJOCO_GL"):
        os.environ["MUJOCO_GL"] = "egl"
        if "mujoco" in sys.modules:  # It has already settled on a window; let it choose again.
            with _loading_mujoco():
                importlib.reload(sys.modules["mujoco.rendering.classic.gl_context"])
                importlib.reload(sys.modules["mujoco"])
    if "tensorflow" in sys.modules:
        _quieten_loggers()
    sys.meta_path.insert(0, _ImportHook())


def _wants_quiet() -> bool:
    return os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3"


def _quieten_loggers() -> None:
    if _wants_quiet():
        sys.modules["tensorflow"].get_logger().setLevel(logging.ERROR)
        logging.getLogger("absl").setLevel(logging.ERROR)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Discard what C++ code writes to standard error, which no log level reaches."""
    saved = os.dup(2)
    try:
        if _wants_quiet():
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@contextlib.contextmanager
def _loading_tensorflow() -> Iterator[None]:
    with silenced():
        yield
    _quieten_loggers()


@contextlib.contextmanager
def _loading_tf_agents() -> Iterator[None]:
    import gym_notices.notices
    import tensorflow as tf

    if not tf.keras.Model.__module__.startswith("tf_keras"):
        raise ImportError(f"tf_agents needs Keras 2, but tf.keras is Keras 3. {_IMPORT_FIRST}")
    gym_notices.notices.notices.clear()  # Advice on upgrading gym, which only tf_agents imports.
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        yield


@contextlib.contextmanager
def _loading_mujoco() -> Iterator[None]:
    if os.environ.get("MUJOCO_GL") == "egl" and not ctypes.util.find_library("EGL"):
        raise ImportError(
            "MuJoCo needs EGL to render without a display. On Debian or Ubuntu, run: "
            "sudo apt-get update && sudo apt-get install -y libegl1 libgl1-mesa-dri libopengl0"
        )
    yield


class _ImportHook:
    """Wraps the first import of each large library, whoever makes it and whenever."""

    WRAPPERS = {
        "mujoco": _loading_mujoco,
        "tensorflow": _loading_tensorflow,
        "tf_agents": _loading_tf_agents,
    }

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.WRAPPERS:
            return None
        spec: Any = PathFinder.find_spec(name, path)
        if spec and spec.loader:
            spec.loader.exec_module = self.WRAPPERS[name]()(spec.loader.exec_module)
        elif name == "tf_agents":  # pip cannot resolve it on Python 3.12 and later.
            raise ModuleNotFoundError(
                "tf_agents is not installed. Run: pip install --no-deps tf-agents==0.19.0",
                name=name,
            )
        return spec
