"""The TF-Agents policy in both environments, its export, and the notebook's arming step."""

import subprocess
import sys

import keras
import nbformat
import numpy as np
import pytest
import tensorflow as tf
from keras import ops
from PIL import Image
from tf_agents.agents import PPOClipAgent
from tf_agents.drivers.py_driver import PyDriver
from tf_agents.environments import TFPyEnvironment
from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork
from tf_agents.networks.value_network import ValueNetwork
from tf_agents.specs import sample_spec_nest
from tf_agents.specs.array_spec import check_arrays_nest
from tf_agents.trajectories import from_transition

import futreg_keras as fk
from futreg_keras.layers.action import BestAction, Candidates
from futreg_keras.navigator.pictures import save_animation
from futreg_keras.robot.agent import as_py_policy, drive, export_policy, load_export
from futreg_keras.robot.environments import RosEnvironment
from futreg_keras.robot.rosbridge import RobotError
from futreg_keras.robot.simulator_environment import SimulatorEnvironment
from futreg_keras.sim import TARGETS
from futreg_keras.sim.trials import Episode, as_player, draw_trial

MOVES = 3
TARGET = TARGETS[1]


@pytest.fixture(scope="module")
def policy():
    """Counts its steps in memory, and says that it has arrived after `MOVES` of them."""
    keras.utils.set_random_seed(0)
    frame = keras.Input((16, 16, 3), name="frame")
    target = keras.Input((), dtype="int32", name="target")
    memory = keras.Input((1,), name="memory")
    actions = [(0.1, 0, 0), (0.1, 0.02, 0.2), (0.1, -0.02, -0.2)]
    candidates = Candidates(actions, name="candidates")(memory)
    values = keras.layers.Dense(3)(keras.layers.Flatten()(frame))
    values += keras.layers.Embedding(len(TARGETS), 3)(target)
    action = BestAction()(values, candidates) * ops.cast(memory < MOVES, "float32")
    inputs = {"frame": frame, "target": target, "memory": memory}
    outputs = {"action": action, "memory": memory + 1, "values": values}
    return fk.Policy(keras.Model(inputs, outputs), TARGETS)


@pytest.fixture(scope="module")
def agent(policy):
    return as_py_policy(policy)


@pytest.fixture(scope="module")
def trial():
    return draw_trial("paper", TARGET, 0, 0)


def test_the_driver_drives_as_the_plain_policy_does(policy, agent, trial):
    simulator, plain = SimulatorEnvironment(policy, trial), Episode(trial, self_stop=True)
    steps = drive(simulator, agent)
    as_player(policy)(plain)
    assert len(steps) == MOVES + 1
    np.testing.assert_allclose(simulator.episode.path, plain.path, atol=1e-6)
    assert check_arrays_nest(simulator.current_time_step(), simulator.time_step_spec())
    policy.reset()
    values = policy.decide(simulator.frames[0], TARGET)["values"]
    np.testing.assert_allclose(steps[0].policy_info["values"], values, atol=1e-5)


def test_a_new_episode_forgets_the_last(policy, agent, trial):
    simulator = SimulatorEnvironment(policy, trial)
    assert agent.action(simulator.reset(), np.float32([[MOVES]])).action.any()


def test_the_export_acts_the_same_memory_included(policy, agent, trial, tmp_path):
    export_policy(policy, tmp_path)
    ours, exported = (
        drive(SimulatorEnvironment(policy, trial), each) for each in (agent, load_export(tmp_path))
    )
    assert len(exported) == MOVES + 1
    for expected, step in zip(ours, exported, strict=True):
        np.testing.assert_array_equal(step.action, expected.action)
        for name, value in expected.policy_info.items():
            np.testing.assert_allclose(step.policy_info[name], value, atol=1e-5)

    script = f"""
import tensorflow as tf
saved = tf.saved_model.load({str(tmp_path)!r})
print(saved.get_metadata()["targets"][1].numpy().decode(), saved.get_initial_state(1).shape)
"""
    alone = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert alone.stdout.strip() == f"{TARGET} (1, 1)", alone.stderr


def test_a_missing_export_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="No exported policy"):
        load_export(tmp_path)


def test_the_animation_has_a_picture_for_each_step(policy, agent, trial, tmp_path):
    simulator = SimulatorEnvironment(policy, trial)
    steps = drive(simulator, agent)
    save_animation(tmp_path / "drive.gif", policy, simulator.frames[: len(steps)], trial.target)
    with Image.open(tmp_path / "drive.gif") as animation:
        assert animation.n_frames == len(steps)


def test_arrival_stops_disarms_and_records(policy, agent, server, connect, tmp_path):
    robot = connect(server.address)
    environment = RosEnvironment(policy, robot, TARGET, tmp_path)
    steps = drive(environment, agent)
    assert len(steps) == MOVES + 1 and not robot.armed and not server.velocity.any()
    assert check_arrays_nest(environment.current_time_step(), environment.time_step_spec())
    run = fk.read_run(environment.recording)
    np.testing.assert_array_equal(run.frames, [view.frame for view in environment._views])
    np.testing.assert_allclose(run.poses[[0, -1]], [(0, 0, 0), server.odometry], atol=1e-6)
    assert len(run.segments()) == 1 and list(tmp_path.iterdir()) == [environment.recording]


def test_no_driver_gets_past_the_step_limit(policy, agent, server, connect, tmp_path):
    environment = RosEnvironment(policy, connect(server.address, max_steps=2), TARGET, tmp_path)
    with pytest.raises(RobotError, match="not armed"):
        PyDriver(environment, agent, [], max_steps=100).run(
            environment.reset(), agent.get_initial_state(1)
        )
    assert np.hypot(*server.odometry[:2]) == pytest.approx(0.2, abs=0.03)
    assert len(fk.read_run(environment.recording)) == 3


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_in_the_policy_stops_and_records(
    policy, agent, server, connect, tmp_path, monkeypatch, error
):
    robot = connect(server.address)
    environment, decide = RosEnvironment(policy, robot, TARGET, tmp_path), agent.action

    def fail_later(time_step, memory):
        if not time_step.is_first():
            raise error
        return decide(time_step, memory)

    monkeypatch.setattr(agent, "action", fail_later)
    with pytest.raises(error):
        drive(environment, agent)
    assert not robot.armed and server.commands[-1] == (0, 0)
    assert len(fk.read_run(environment.recording)) == 2


def test_a_stock_agent_trains_in_the_simulator():
    tf.random.set_seed(0)
    environment = TFPyEnvironment(SimulatorEnvironment(protocol="open", seed=100))
    seen, actions = environment.observation_spec(), environment.action_spec()
    assert np.ptp(sample_spec_nest(seen)["frame"]) > 250

    def small():
        old = tf.keras.layers
        pooled = tf.keras.Sequential([old.Rescaling(1 / 255), old.GlobalAveragePooling2D()])
        parts = {"frame": pooled, "target": old.Embedding(len(TARGETS), 3)}
        return dict(preprocessing_layers=parts, preprocessing_combiner=old.Add())

    actor = ActorDistributionNetwork(seen, actions, **small())
    agent = PPOClipAgent(
        environment.time_step_spec(),
        actions,
        tf.keras.optimizers.Adam(),
        actor,
        ValueNetwork(seen, **small()),
        normalize_observations=False,
        num_epochs=2,
    )
    now, steps, before = environment.reset(), [], actor.get_weights()
    for _ in range(4):
        choice = agent.collect_policy.action(now)
        steps.append(from_transition(now, choice, now := environment.step(choice.action)))
    loss = agent.train(tf.nest.map_structure(lambda *parts: tf.stack(parts, 1), *steps)).loss
    assert np.isfinite(loss) and not np.allclose(before[-1], actor.get_weights()[-1])


def test_a_fault_in_the_first_step_is_recorded_too(policy, agent, server, connect, tmp_path):
    server.stuck = True
    environment = RosEnvironment(policy, connect(server.address), TARGET, tmp_path)
    with pytest.raises(RobotError, match="stuck"):
        drive(environment, agent)
    assert len(fk.read_run(environment.recording)) == 1


def test_an_unknown_target_moves_nothing(policy, agent, server, connect, tmp_path):
    with pytest.raises(ValueError, match="must be one of"):
        drive(RosEnvironment(policy, connect(server.address), "unicorn", tmp_path), agent)
    assert not np.any(server.commands)


@pytest.mark.parametrize(
    ("arm", "typed", "moves"), [(None, "drive", False), (True, "", False), (True, "drive", True)]
)
def test_the_notebook_drives_only_when_armed_and_confirmed(
    policy, server, connect, tmp_path, monkeypatch, arm, typed, moves
):
    notebook = nbformat.read(fk.runtime.notebooks() / "10_drive_the_robot.ipynb", as_version=4)
    settings, imports, *_, last = (c.source for c in notebook.cells if c.cell_type == "code")
    monkeypatch.setenv("FUTREG_ROBOT", server.address)
    monkeypatch.setenv("FUTREG_WORKSPACE", str(tmp_path))
    monkeypatch.setattr("builtins.input", lambda _: typed)
    policy = fk.Policy(policy.network, TARGETS, robot="turtlebot3")
    policy.record_check([])
    policy.save(tmp_path / "mine")
    names, contacted = {}, []
    exec(f"{settings}\n{imports}", names)
    names |= {"POLICY_FOLDER": tmp_path / "mine", "TARGET": TARGET, "ARM": arm or names["ARM"]}
    names["RosRobot"] = lambda address, _: contacted.append(address) or connect(address, False)
    exec(last, names)
    assert contacted == [server.address] * moves
    assert server.odometry.any() == moves
