import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import futreg_keras as fk
from futreg_keras import runtime

REPO = Path(__file__).resolve().parents[1]
SETTINGS = ("TF_", "KERAS_", "MUJOCO_", "PYOPENGL_", "LP_")

# Mesa and TensorFlow each bring an LLVM, so both are made to compile something.
RENDER = """
import mujoco
ball = '<mujoco><worldbody><geom size="1" rgba="1 0 0 1"/></worldbody></mujoco>'
model = mujoco.MjModel.from_xml_string(ball)
state = mujoco.MjData(model)
mujoco.mj_forward(model, state)
with mujoco.Renderer(model, 16, 16) as renderer:
    renderer.update_scene(state)
    red, green, _ = renderer.render()[8, 8].astype(int)
assert red > green + 50
"""
COMPUTE = """
import keras, tensorflow as tf, tf_agents
assert keras.__version__.startswith("3.") and keras.backend.backend() == "tensorflow"
assert tf.function(lambda x: x * 2, jit_compile=True)(tf.ones(1)).numpy() == [2]
spec = tf_agents.specs.BoundedTensorSpec([], tf.int32, 1, 1)
step_spec = tf_agents.trajectories.time_step_spec(tf.TensorSpec([]))
policy = tf_agents.policies.random_tf_policy.RandomTFPolicy(step_spec, spec)
assert policy.action(tf_agents.trajectories.restart(tf.zeros([]))).action == 1
"""
headless_only = pytest.mark.skipif(not runtime.headless(), reason="needs Linux with no display")


def python(*lines, **variables):
    """Run code in a new process that has inherited none of our settings."""
    clean = {k: v for k, v in os.environ.items() if not k.startswith(SETTINGS)}
    command = [sys.executable, "-c", "\n".join(lines)]
    return subprocess.run(command, env=clean | variables, cwd=REPO, capture_output=True, text=True)


def test_reading_runs_loads_no_large_library():
    result = python(
        "import sys, futreg_keras as fk",
        "fk.read_run",
        "print({'tensorflow', 'keras', 'mujoco'} & set(sys.modules))",
    )
    assert result.stdout == "set()\n", result.stderr


def test_the_report_loads_no_tensorflow():
    names = [file.stem for file in (REPO / "futreg_keras/report").glob("[a-z]*.py")]
    result = python(
        f"import sys; from futreg_keras.report import {', '.join(names)}",
        "print({'tensorflow', 'keras'} & set(sys.modules))",
    )
    assert result.stdout == "set()\n", result.stderr


@pytest.mark.parametrize("name", sorted(set(fk.__all__) - {"runtime"}))
def test_public_name(name):
    assert getattr(fk, name).__name__ == name and name in dir(fk)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="read_runs"):
        _ = fk.read_runs


@pytest.mark.parametrize(
    "first_use",
    [
        "import futreg_keras as fk; fk.Study",
        "import futreg_keras.robot.agent",
        "import ipykernel, futreg_keras, keras",  # as in a notebook
    ],
)
def test_importing_us_first_works_and_prints_nothing(first_use):
    warn = "tf.get_logger().warning('retracing'); import absl.logging; absl.logging.warning('x')"
    result = python(first_use, RENDER, COMPUTE, RENDER, warn, KERAS_BACKEND="jax")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_importing_us_after_keras_and_mujoco_works():
    result = python("import mujoco, keras, tensorflow", "import futreg_keras", COMPUTE, RENDER)
    assert result.returncode == 0, result.stderr


def test_importing_us_leaves_the_import_system_alone():
    result = python(
        "import sys; old = [*sys.meta_path]; import futreg_keras; assert old == sys.meta_path"
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "first",
    ["import tensorflow as tf; tf.keras.Model", "try: import tf_agents\nexcept Exception: pass"],
)
def test_the_wrong_order_stops_only_tf_agents_and_says_what_to_do(first):
    result = python(
        first,
        "import futreg_keras as fk; print(fk.Policy.__name__)",
        "import futreg_keras.robot.agent",
    )
    assert result.stdout == "Policy\n" and "Restart Python" in result.stderr.splitlines()[-1]


def test_a_missing_tf_agents_says_what_to_install_in_every_module_that_needs_it():
    absent = "import sys; sys.modules['tf_agents'] = None"
    files = (REPO / "futreg_keras" / "robot").glob("*.py")
    users = [file.stem for file in files if b"\nfrom tf_agents" in file.read_bytes()]
    assert "agent" in users
    for module in users:
        result = python(absent, f"import futreg_keras.robot.{module}")
        assert "pip install --no-deps tf-agents" in result.stderr.splitlines()[-1], module


@headless_only
def test_a_missing_egl_says_what_to_install():
    result = python(
        "import ctypes.util; find = ctypes.util.find_library",
        "ctypes.util.find_library = lambda name: None if name == 'EGL' else find(name)",
        "import futreg_keras as fk, types",
        "still = types.SimpleNamespace(reset=lambda: None, act=lambda *_: (0, 0, 0))",
        "fk.run_trials(still, trials=1, targets=['cone'])",
    )
    assert "apt-get install -y libegl1" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "platform, variables, expected",
    [
        ("linux", {}, "egl"),
        ("linux", {"MUJOCO_GL": "osmesa"}, "osmesa"),
        ("linux", {"DISPLAY": ":0"}, "None"),
        ("linux", {"WAYLAND_DISPLAY": "wayland-0"}, "None"),
        ("darwin", {}, "None"),
        ("win32", {}, "None"),
    ],
)
def test_egl_is_chosen_only_on_headless_linux(platform, variables, expected):
    result = python(
        f"import ctypes.util, gymnasium, os, sys; sys.platform = {platform!r}",
        "ctypes.util.find_library = str",
        "import futreg_keras; print(os.environ.get('MUJOCO_GL'))",
        **{"DISPLAY": "", "WAYLAND_DISPLAY": ""} | variables,
    )
    assert result.stdout.strip() == expected, result.stderr


def test_silencing_ends_even_after_an_error(capfd, monkeypatch):
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "3")
    with pytest.raises(KeyError), runtime.silenced():
        os.write(2, b"noise")
        raise KeyError
    os.write(2, b"heard")
    assert capfd.readouterr().err == "heard"


def test_silencing_on_two_threads_ends_too(capfd, monkeypatch):
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "3")

    def pause(seconds):
        with runtime.silenced():
            time.sleep(seconds)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(pause, [0.05, 0.1]))
    os.write(2, b"heard")
    assert capfd.readouterr().err == "heard"


def test_paths_do_not_depend_on_where_a_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FUTREG_WORKSPACE", "")
    assert runtime.workspace() == REPO / "data"
    monkeypatch.setenv("FUTREG_WORKSPACE", "mine")
    assert runtime.workspace() == tmp_path / "mine"
    assert runtime.published() == REPO / "figures"
