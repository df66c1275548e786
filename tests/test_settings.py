"""Settings that researchers already have, in their shells and in Keras and matplotlib."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import matplotlib as mpl
import nbformat
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from matplotlib.figure import Figure
from nbformat.v4 import new_code_cell, new_notebook

import futreg_keras as fk
from futreg_keras.report.style import save_figure

REPO = Path(__file__).resolve().parents[1]
STORED = REPO / "tests" / "policy" / "version_1"
PICTURE = """
import futreg_keras, IPython, keras, matplotlib.pyplot as plt
assert keras.layers.Conv2D(4, 1)(keras.Input((8, 6, 3))).shape == (None, 8, 6, 4)
assert "image/png" in IPython.get_ipython().display_formatter.format(plt.subplots()[0])[0]
"""


def test_notebooks_run_in_parallel_with_ros_2_sourced_agg_and_channels_first(tmp_path):
    for name in "conftest.py", "pyproject.toml":
        shutil.copy(REPO / name, tmp_path)
    (ros := tmp_path / "ros" / "launch_testing-1.0.dist-info").mkdir(parents=True)
    (ros / "METADATA").write_text("Name: launch_testing\nVersion: 1.0")
    (ros / "entry_points.txt").write_text("[pytest11]\nlaunch_testing = old\nlaunch_ros = old")
    (ros.parent / "old.py").write_text("def pytest_pycollect_makemodule(path, parent): pass")
    (tmp_path / "keras.json").write_text(json.dumps({"image_data_format": "channels_first"}))
    cells = ["count = 0", *["count += 1"] * 12, "assert count == 12", PICTURE]
    nbformat.write(new_notebook(cells=[*map(new_code_cell, cells)]), tmp_path / "a.ipynb")
    settings = {"PYTHONPATH": os.pathsep.join([str(ros.parent), str(REPO)])}
    settings |= {"MPLBACKEND": "Agg", "KERAS_HOME": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-n", "2", "--nbval-lax", "a.ipynb"]
    result = subprocess.run(command, cwd=tmp_path, env=os.environ | settings, capture_output=True)
    assert b"15 passed" in result.stdout, (result.stdout + result.stderr).decode()


@pytest.fixture
def set_policy():
    yield keras.config.set_dtype_policy
    keras.config.set_dtype_policy("float32")


@pytest.mark.parametrize(
    "dtype, name", [("mixed_float16", "shipped"), ("mixed_bfloat16", "scene_conv")]
)
def test_a_stored_policy_decides_the_same_under_mixed_precision(set_policy, dtype, name):
    set_policy(dtype)
    policy, recorded = fk.load_policy(STORED / name), np.load(STORED / "decisions.npz")
    actions = [policy.act(frame, "cone") for frame in recorded["frames"]]
    np.testing.assert_allclose(actions, recorded[f"{name}_action"], atol=2e-3)
    assert {layer.compute_dtype for layer in policy.network._flatten_layers()} == {"float32"}
    assert keras.config.dtype_policy().name == dtype


@pytest.mark.parametrize("dtype", ["mixed_float16", "mixed_bfloat16"])
def test_a_network_built_with_mixed_precision_acts_and_exports(set_policy, dtype, tmp_path):
    set_policy(dtype)
    frame, memory = keras.Input((4, 4, 3), name="frame"), keras.Input((1,), name="memory")
    inputs = {"frame": frame, "memory": memory, "target": keras.Input((), dtype="int32")}
    summing = keras.layers.Conv2D(3, 4, kernel_initializer="ones")
    sums = keras.layers.Flatten()(summing(frame))
    network = keras.Model(inputs, {"action": sums, "values": sums, "memory": memory + 1})
    policy = fk.Policy(network, ["mug"])
    assert policy.act(np.full((4, 4, 3), 7, np.uint8), "mug")[0] == pytest.approx(48 * 7 / 255)
    act = Interpreter(str(fk.export_litert(policy, tmp_path / "a"))).get_signature_runner("act")
    seen = dict(image=np.ones((4, 4, 3), "f"), target=np.array(0, "i"), memory=np.zeros(1, "f"))
    assert act(**seen)["action"].tolist() == [48] * 3 and summing.dtype_policy.name == dtype


def test_fonts_are_embedded_even_if_the_core_fonts_are_preferred(tmp_path):
    with mpl.rc_context({"pdf.use14corefonts": True}):
        (figure := Figure()).suptitle("Success")
        save_figure(figure, tmp_path, "a")
    assert b"/FontFile2" in (pdf := (tmp_path / "a.pdf").read_bytes()) and b"/Type1" not in pdf
