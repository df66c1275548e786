"""A policy that uses odometry decides while it moves, in every form that TF-Agents gives it."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from keras import ops
from tf_agents.drivers.py_driver import PyDriver
from tf_agents.specs.array_spec import check_arrays_nest
from tf_agents.trajectories import time_step

import futreg_keras as fk
from futreg_keras import poses
from futreg_keras.policy import STATUSES
from futreg_keras.robot import agent as agents
from futreg_keras.robot.agent import as_py_policy, drive, export_policy, load_export
from futreg_keras.robot.environments import RosEnvironment
from futreg_keras.robot.simulated import SimulatedRobot
from futreg_keras.robot.simulator_environment import SimulatorEnvironment
from futreg_keras.robot.specs import observation
from futreg_keras.sim import TARGETS
from futreg_keras.sim.scene import Part
from futreg_keras.sim.trials import Episode, draw_trial

METRES, TARGET = 1.86, TARGETS[0]
MAGENTA = (1.0, 0.0, 1.0, 1.0)


def pacer(uses_odometry=True):
    """Drives `METRES` straight ahead by what it is told that it moved. Magenta blocks it."""
    frame = keras.Input((16, 16, 3), name="frame")
    target = keras.Input((), dtype="int32", name="target")
    memory = keras.Input((4,), name="memory")
    driven = memory[:, :1] + memory[:, 1:2]
    left = ops.minimum(METRES - driven, 0.3) * ops.cast(driven < METRES - 0.02, "float32")
    action = left * np.float32([[1, 0, 0]])
    magenta = ops.minimum(frame[..., 0], frame[..., 2]) > 2 * frame[..., 1] + 0.15
    status = ops.where(left[:, 0] > 0, STATUSES.index("approaching"), STATUSES.index("arrived"))
    outputs = {
        "action": action,
        "memory": ops.concatenate([driven, action], 1),
        "values": ops.cast(target[:, None], "float32"),
        "status": ops.where(ops.any(magenta, (1, 2)), STATUSES.index("blocked"), status),
    } | ({"moved": memory[:, 1:]} if uses_odometry else {})
    inputs = {"frame": frame, "target": target, "memory": memory}
    return fk.Policy(keras.Model(inputs, outputs), TARGETS, robot="ideal")


@pytest.fixture(scope="module")
def policy():
    return pacer()


@pytest.fixture(scope="module")
def agent(policy):
    return as_py_policy(policy)


@pytest.fixture(scope="module")
def exported(policy, tmp_path_factory):
    export_policy(policy, folder := tmp_path_factory.mktemp("export"))
    return load_export(folder)


def test_it_drives_without_stopping_and_records_a_frame_a_step(
    policy, agent, server, connect, tmp_path
):
    robot = connect(server.address)
    environment = RosEnvironment(policy, robot, TARGET, tmp_path)
    steps = drive(environment, agent)
    assert STATUSES[steps[-1].policy_info["status"]] == "arrived" and not robot.armed
    assert check_arrays_nest(environment.current_time_step(), environment.time_step_spec())
    assert server.odometry[0] == pytest.approx(METRES - 0.01, abs=0.015)
    run = fk.read_run(environment.recording)
    seconds = run.times[-1] - run.times[0]  # on the simulated robot's clock
    assert seconds < 16 and len(steps) > 3 * seconds
    assert len(run) < 3 + METRES / 0.3 * 1.1 and len(run.segments()) == 1
    np.testing.assert_allclose(run.poses[[0, -1]], [(0, 0, 0), server.odometry], atol=1e-3)


@pytest.mark.parametrize("form", ["agent", "exported"])
def test_moved_reaches_the_network_except_on_a_first_frame(policy, request, form):
    agent, seen = (
        request.getfixturevalue(form),
        observation(policy, np.zeros((9, 9, 3), "u1"), TARGET),
    )
    told = seen | {"moved": np.float32([0.07, 0, 0])}
    memory = agent.action(time_step.restart(told), agent.get_initial_state(1)).state
    driven = [
        agent.action(time_step.transition(each, 0.0), memory).state[0, 0] for each in (told, seen)
    ]
    np.testing.assert_allclose([memory[0, 0], *driven], (0, 0.07, 0.3))


def test_the_policy_has_decided_once_before_it_is_returned(policy, monkeypatch):
    traces, trace = [], agents.KerasPolicy._action
    monkeypatch.setattr(
        agents.KerasPolicy, "_action", lambda *a, **k: traces.append(1) or trace(*a, **k)
    )
    agent, seen = as_py_policy(policy), observation(policy, np.zeros((9, 9, 3), "u1"), TARGET)
    assert traces == [1]
    memory = agent.action(time_step.restart(seen), agent.get_initial_state(1)).state
    agent.action(time_step.transition(seen | {"moved": np.zeros(3)}, 0.0), memory)
    assert traces == [1]


def test_a_bare_driver_needs_no_odometry_in_the_simulator(policy, exported):
    simulator, steps = SimulatorEnvironment(policy, draw_trial("paper", TARGET, 0)), []
    driver = PyDriver(simulator, exported, [steps.append], max_steps=3)
    _, memory = driver.run(simulator.reset(), exported.get_initial_state(1))
    assert float(memory[0, 0]) == pytest.approx(0.6)


def test_an_agent_that_counts_steps_gets_whole_ones(policy, server, connect, tmp_path):
    environment = RosEnvironment(policy, connect(server.address, max_steps=2), TARGET, tmp_path)
    assert len(drive(environment, as_py_policy(pacer(uses_odometry=False)))) == 2
    assert server.odometry[0] == pytest.approx(0.6, abs=0.02)


@pytest.mark.parametrize(("action", "reach"), [((0.3, 0, 0), 0.6), ((0, 0, 0.5), np.radians(60))])
def test_the_step_limit_allows_the_same_way(policy, server, connect, tmp_path, action, reach):
    robot = connect(server.address, max_steps=2)
    environment = RosEnvironment(policy, robot, TARGET, tmp_path)
    environment.reset()
    while not environment.step(np.float32(action)).is_last():
        pass
    assert server.odometry.max() == pytest.approx(1.1 * reach, rel=0.15) and not robot.armed


def test_the_step_limit_ends_a_drive_that_gets_nowhere(policy, server, connect, tmp_path):
    environment = RosEnvironment(policy, connect(server.address, max_steps=1), TARGET, tmp_path)
    began = environment.reset() and server.time
    while not environment.step(np.float32([0, 0, 1e-3])).is_last():
        assert server.time < began + 4


@pytest.mark.parametrize("whose", ["toy", "shipped"])
def test_someone_who_steps_in_30_cm_ahead_is_not_hit(policy, connect, cleanup, tmp_path, whose):
    policy = policy if whose == "toy" else fk.load_policy()
    if not policy.uses_odometry:
        pytest.skip("it looks only between steps")
    episode = Episode(draw_trial("paper", TARGET, 0, robot=policy.robot), self_stop=True)
    start, observe, stepped_in = episode.pose, episode.observe, []

    def step_in_just_after_a_frame():
        frame, driven = observe(), np.hypot(*(episode.pose - start)[:2])
        if not stepped_in and driven > 0.3 and server.velocity[0] > 0.1:
            ahead = policy.robot.radius + 0.3 + 0.06
            feet = poses.compose(episode.pose, [(ahead, -0.09, 0), (ahead, 0.09, 0)])
            legs = [Part("cylinder", (0.06, 0.06, 0.45), (x, y, 0.45), MAGENTA) for x, y, _ in feet]
            episode._senses.scene = replace(episode.scene, props=tuple(legs))
            stepped_in.append(server.time)
        return frame

    server = cleanup.enter_context(SimulatedRobot(episode, fast=True))
    assert server.address.startswith("ws://127.0.0.1:")
    episode.observe, agent = step_in_just_after_a_frame, as_py_policy(policy)
    with RosEnvironment(policy, connect(server.address), TARGET, tmp_path) as environment:
        step = environment.step

        def for_ten_seconds(action):
            is_over = episode.done or server.time > min(stepped_in, default=np.inf) + 10
            return step(np.zeros(3) if is_over else action)

        environment.step = for_ten_seconds
        drive(environment, agent)
    assert stepped_in and not episode.collided
