"""Settings shared by the unit tests and by `pytest --nbval notebooks`."""

import os
from pathlib import Path

import pytest

import futreg_keras  # noqa: F401  (prepares TensorFlow and MuJoCo before any test imports them)

os.environ.pop("FUTREG_ROBOT", None)  # A test must never reach a real robot.
for name in ("FUTREG_DATA", "FUTREG_WORKSPACE"):  # A kernel starts in its notebook's folder.
    if os.environ.get(name):
        os.environ[name] = str(Path(os.environ[name]).expanduser().resolve())


def pytest_configure(config):
    # Another environment may have registered itself as the user's "python3" kernel.
    if not config.getoption("nbval_kernel_name", None):
        config.option.nbval_current_env = True


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    # With `-n`, a notebook's cells must still go to one kernel, in order.
    from xdist.scheduler import LoadFileScheduling

    return LoadFileScheduling(config, log)


def pytest_collectstart(collector):
    # Progress bars go to stderr, and what they print depends on the machine's speed.
    if collector.path.suffix == ".ipynb":
        collector.skip_compare += ("stderr",)
