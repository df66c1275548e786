"""Which policies may drive, how a drive ends, and the notebook's cells for a real robot."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial

import keras
import nbformat
import numpy as np
import pytest
from keras import ops

import futreg_keras as fk
from futreg_keras.body import Lens
from futreg_keras.data.images import crop_resize
from futreg_keras.data.lens import straighten
from futreg_keras.layers.action import Candidates
from futreg_keras.policy import GIVEN_UP, STATUSES
from futreg_keras.robot.agent import as_py_policy, drive
from futreg_keras.robot.arming import confirm_drive
from futreg_keras.robot.environments import RosEnvironment
from futreg_keras.robot.rosbridge import RobotError
from futreg_keras.robot.settings import SIMULATED, RobotSettings

BODY = fk.Robot(radius=0.11, camera_height=0.15, max_step=0.1)


def make_policy(robot=BODY, problems=(), then="approaching", action=(0.3, 0, 0)):
    """Always takes `action`, and from its second step on has the status `then`."""
    frame = keras.Input((16, 16, 3), name="frame")
    target = keras.Input((), dtype="int32", name="target")
    memory = keras.Input((1,), name="memory")
    actions = Candidates([action], name="candidates")(memory)
    outputs = {
        "action": actions[:, 0],
        "memory": memory + 1,
        "values": ops.mean(frame, (1, 2))[:, :1] + ops.cast(target[:, None], "float32"),
        "status": ops.cast(memory[:, 0] > 0, "int32") * STATUSES.index(then),
    }
    network = keras.Model({"frame": frame, "target": target, "memory": memory}, outputs)
    policy = fk.Policy(network, ["mug"], robot=robot)
    if problems is not None:
        policy.record_check(problems)
    return policy


@pytest.fixture
def real(server):
    """A server that the library does not know to be simulated."""
    SIMULATED.remove(server.address)
    return server


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    make_policy().save(folder := tmp_path_factory.mktemp("fit"))
    return folder


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        ({"robot": fk.Robot(camera_height=0.15)}, "radius"),
        ({"robot": fk.Robot(radius=0.11)}, "camera_height"),
        ({"problems": None}, "futreg check"),
        ({"problems": ["It never finds the mug."]}, "never finds the mug"),
    ],
)
def test_an_unfit_policy_only_rehearses(serve, real, connect, tmp_path, flaw, cause):
    policy = make_policy(**flaw)
    policy.save(tmp_path / "unfit")
    with pytest.raises(ValueError, match=cause):
        confirm_drive(real.address, tmp_path / "unfit")
    with pytest.raises(ValueError, match=cause):
        RosEnvironment(policy, connect(real.address), "mug", tmp_path)
    assert not np.any(real.commands)
    assert RosEnvironment(policy, connect(serve().address), "mug", tmp_path).reset().is_first()


def test_a_closed_simulator_leaves_no_licence_for_its_address(server):
    server.close()
    assert server.address not in SIMULATED


def test_a_camera_of_another_aspect_is_refused(real, connect, tmp_path):
    real.episode.shape = (36, 64, 3)
    policy, robot = make_policy(), connect(real.address)
    with pytest.raises(ValueError, match="1.33.*64 x 36"):
        drive(RosEnvironment(policy, robot, "mug", tmp_path), as_py_policy(policy))
    assert not np.any(real.commands) and not robot.armed


def test_only_a_real_robots_frames_are_straightened(serve, real, connect, tmp_path):
    lens = Lens(64, 48, 70, (1.2, 1.6), (0.1, 0), (-0.3, 0.1, 0, 0), False, (0, 0, 0), 0)
    policy = make_policy(replace(BODY, lens=lens))
    for server, its_lens in (real, lens), (serve(), None):
        robot = connect(server.address, image_topic="/camera/image_raw")
        seen = RosEnvironment(policy, robot, "mug", tmp_path).reset().observation["frame"]
        right = crop_resize(straighten(server.episode.observe(), its_lens), 16)
        np.testing.assert_array_equal(seen, right)


@pytest.mark.parametrize("status", GIVEN_UP)
def test_giving_up_ends_the_drive_after_steps_of_the_policys_size(real, connect, tmp_path, status):
    policy, robot = make_policy(then=status), connect(real.address)
    environment = RosEnvironment(policy, robot, "mug", tmp_path)
    steps = drive(environment, as_py_policy(policy))
    assert len(steps) == 2 and STATUSES[steps[-1].policy_info["status"]] == status
    assert not robot.armed and real.odometry[0] == pytest.approx(BODY.max_step, abs=0.015)
    assert len(fk.read_run(environment.recording)) == 2


def test_the_action_spec_is_bounded_by_the_policys_robot(real, connect, tmp_path):
    spec = RosEnvironment(make_policy(), connect(real.address), "mug", tmp_path).action_spec()
    np.testing.assert_allclose([-spec.minimum, spec.maximum], [(0.1, 0.1, np.radians(30))] * 2)


def test_an_action_that_is_not_finite_moves_nothing(real, connect, tmp_path):
    robot = connect(real.address)
    environment = RosEnvironment(make_policy(), robot, "mug", tmp_path)
    environment.reset()
    with pytest.raises(ValueError, match="finite"):
        environment.step(np.float32([0.1, 0, np.nan]))
    assert not np.any(real.commands) and not robot.armed


def test_a_drive_is_saved_even_if_its_stop_is_not_confirmed(real, connect, tmp_path):
    environment = RosEnvironment(make_policy(), connect(real.address), "mug", tmp_path)
    environment.reset()
    environment.step(np.float32([0.1, 0, 0]))
    for client, _ in real._subscribers.copy():
        client.close()
    with pytest.raises(RobotError, match="STOP NOT CONFIRMED"):
        environment.close()
    assert len(fk.read_run(environment.recording)) == 2


PROGRAM = """
import sys
import futreg_keras as fk
from futreg_keras.robot.agent import as_py_policy, drive
from futreg_keras.robot.arming import confirm_drive
from futreg_keras.robot.environments import RosEnvironment
from futreg_keras.robot.ros_robot import RobotSettings, RosRobot

address, folder, recordings = sys.argv[1:]
policy = fk.load_policy(folder)
with RosRobot(address, RobotSettings(timeout=30)) as robot:
    environment = RosEnvironment(policy, robot, "mug", recordings)
    robot.arm()
    try:
        drive(environment, as_py_policy(policy))
    finally:
        print("mujoco" in sys.modules)
"""


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_and_saves_and_no_mujoco_is_loaded(serve, cleanup, fit, tmp_path, ending):
    server = serve(command_timeout=0.5)
    cleanup.callback(signal.signal, ending, signal.signal(ending, signal.SIG_DFL))  # as not nohup
    command = [sys.executable, "-c", PROGRAM, server.address, fit, tmp_path]
    process = cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    cleanup.callback(process.kill)

    def signal_twice_in_the_second_step(request):
        if server.odometry[0] > 1.3 * BODY.max_step:
            server.before_request = lambda request: None
            process.send_signal(ending)
            process.send_signal(ending)

    server.before_request = signal_twice_in_the_second_step
    assert process.communicate(timeout=300)[0] == "False\n"
    assert process.returncode == 128 + ending and server.commands[-1] == (0, 0)
    assert len(fk.read_run(next(tmp_path.iterdir()))) >= 2


def test_signal_handlers_are_put_back(server, connect):
    before = signal.getsignal(signal.SIGTERM)
    connect(server.address).close()
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.parametrize(("answer", "armed"), [("drive", True), ("", False), ("y", False)])
def test_arming_takes_a_typed_word(server, fit, monkeypatch, answer, armed):
    monkeypatch.setattr("builtins.input", lambda _: answer)
    assert confirm_drive(server.address, fit) is armed


def test_arming_fails_with_no_keyboard(server, fit, monkeypatch):
    with open(os.devnull) as nothing:
        monkeypatch.setattr(sys, "stdin", nothing)
        assert not confirm_drive(server.address, fit)


def test_arming_needs_an_address_and_a_named_policy(server):
    with pytest.raises(ValueError, match="POLICY_FOLDER"):
        confirm_drive(server.address, None)
    with pytest.raises(ValueError, match="FUTREG_ROBOT"):
        confirm_drive(None, "my_policy")


def test_the_notebook_watches_a_moving_robot_and_only_subscribes(real, fit):
    notebook = nbformat.read(fk.runtime.notebooks() / "10_drive_the_robot.ipynb", as_version=4)
    cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    definition = next(cell for cell in cells if "def watch" in cell)
    requests, memories, names = [], [], {}
    real.before_request = lambda request: requests.append(request["op"])
    real.fast = False
    real._obey(0.0, 0.3)  # someone steers it by hand
    exec("\n".join(cells[:2]), names)
    exec(definition[definition.index("def watch") : definition.index("\nwith (")], names)
    names |= {"FUTREG_ROBOT": real.address, "POLICY_FOLDER": fit, "TARGET": "mug", "WATCH": True}
    names |= {
        "RobotSettings": partial(RobotSettings, timeout=30),
        "overlay": lambda policy, frame, decision: memories.append(decision["memory"].item()),
    }
    exec(next(cell for cell in cells if "if WATCH" in cell).replace("300", "3"), names)
    assert set(requests) == {"subscribe"} and memories == [1, 1, 1]
