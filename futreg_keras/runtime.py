"""Where files live, and the settings that TensorFlow and MuJoCo read as they load."""

import contextlib
import ctypes.util
import importlib
import logging
import os
import platform
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

_PACKAGE = Path(__file__).resolve().parent
_IN_CHECKOUT = not (_PACKAGE / "notebooks").is_dir()  # A wheel carries them in the package.
_ROOT = _PACKAGE.parent if _IN_CHECKOUT else _PACKAGE
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_STDERR_LOCK = threading.RLock()  # Or two threads could leave it discarded for good.
_DRAWS_INLINE = re.compile("inline|ipympl|widget")
_MOST_THREADS = 4  # The work is small, and a camera and a robot need cores too.
IMPORT_FIRST = "Restart Python (or the notebook's kernel) and import futreg_keras first."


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


def threads() -> int:
    """How many to use for work that TensorFlow does not spread by itself."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


def headless() -> bool:
    """Whether this is Linux with no display, where MuJoCo has to render through EGL."""
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.platform == "linux" and not display


def configure() -> None:
    """Prepare the process. `import futreg_keras` calls this. Only a notebook loads TensorFlow."""
    if "keras" in sys.modules and sys.modules["keras"].backend.backend() != "tensorflow":
        raise ImportError(f"futreg_keras needs Keras's TensorFlow backend. {IMPORT_FIRST}")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ["TF_USE_LEGACY_KERAS"] = "1"  # For tf_agents; `import keras` is still Keras 3.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Faster convolutions on a CPU.
    # Or oneDNN plans each convolution's gradient anew at every step.
    os.environ.setdefault("TF_MKL_OPTIMIZE_PRIMITIVE_MEMUSE", "0")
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
    if headless() and not os.environ.get("MUJOCO_GL") and ctypes.util.find_library("EGL"):
        os.environ["MUJOCO_GL"] = "egl"
        if "mujoco" in sys.modules:  # It has already settled on a window; let it choose again.
            importlib.reload(sys.modules["mujoco.rendering.classic.gl_context"])
            importlib.reload(sys.modules["mujoco"])
    if _wants_quiet():
        # A filter, since TensorFlow sets its logger's level as it loads in a notebook.
        logging.getLogger("tensorflow").addFilter(lambda record: record.levelno >= logging.ERROR)
        warnings.filterwarnings("ignore", category=SyntaxWarning, module=".*tf_agents")
        warnings.filterwarnings("ignore", "IProgress not found")  # huggingface_hub's progress bars
        with contextlib.suppress(ImportError):
            importlib.import_module("gym_notices.notices").notices.clear()  # On tf_agents' gym.
    if "ipykernel" in sys.modules:  # Or the cell's `import keras` would print TensorFlow's notices.
        load_tensorflow()
        _draw_in_the_notebook()


def _draw_in_the_notebook() -> None:
    """A shell's MPLBACKEND, such as Agg, is meant for scripts, but a kernel inherits it."""
    shell = sys.modules["IPython"].get_ipython()
    if hasattr(shell, "kernel") and not _DRAWS_INLINE.search(os.environ.get("MPLBACKEND", "")):
        shell.run_line_magic("matplotlib", "inline")


def load_tensorflow() -> ModuleType:
    """`import tensorflow`, without the notices that it prints whatever the log level."""
    with silenced():
        tensorflow = importlib.import_module("tensorflow")
        # Frames are [height, width, 3], whatever keras.json says; a CPU can convolve no others.
        importlib.import_module("keras").config.set_image_data_format("channels_last")
    if _wants_quiet():
        logging.getLogger("absl").setLevel(logging.ERROR)
    return tensorflow


def check_rendering() -> None:
    """Say what to install if MuJoCo has nothing to render with."""
    needs_egl = headless() and (os.environ.get("MUJOCO_GL") or "egl") == "egl"
    if needs_egl and not ctypes.util.find_library("EGL"):
        raise OSError(
            "MuJoCo needs EGL to render without a display. On Debian or Ubuntu, run: "
            "sudo apt-get update && sudo apt-get install -y libegl1 libgl1-mesa-dri libopengl0"
        )


def _wants_quiet() -> bool:
    return os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3"


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Discard what C++ code writes to standard error, which no log level reaches."""
    with _STDERR_LOCK, open(os.devnull, "w") as nowhere:
        saved = os.dup(2)
        try:
            if _wants_quiet():
                os.dup2(nowhere.fileno(), 2)
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
