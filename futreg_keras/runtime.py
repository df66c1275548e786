"""Where files live, and the process settings that TensorFlow and MuJoCo read when they load."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_IN_CHECKOUT = not (_PACKAGE / "notebooks").is_dir()  # A wheel carries them in the package.
_ROOT = _PACKAGE.parent if _IN_CHECKOUT else _PACKAGE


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


def configure() -> None:
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("MUJOCO_GL", "egl")
    os.environ.setdefault("LP_NUM_THREADS", "0")
