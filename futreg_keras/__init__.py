"""Action-conditioned future regression for robot imitation learning."""

import importlib
from typing import Any

import gymnasium

from futreg_keras import sources

sources.note_imports()

from futreg_keras import runtime  # noqa: E402

__version__ = "0.1.0"

# Imported on first use: TensorFlow takes seconds to load, and reading a run does not need it.
_HOMES = {
    "Policy": "policy",
    "Robot": "body",
    "Study": "study.study",
    "export_litert": "policy.export",
    "load_policy": "policy",
    "read_run": "data.readers",
    "run_trials": "sim.trials",
}
__all__ = [*_HOMES, "runtime"]

runtime.configure()
gymnasium.register("Office-v0", "futreg_keras.sim.environment:OfficeEnv")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with runtime.silenced():
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
