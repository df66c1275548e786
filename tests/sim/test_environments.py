import subprocess
import sys

import gymnasium
import keras
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from tf_agents.environments.utils import validate_py_environment

import futreg_keras as fk
from futreg_keras.layers.action import Candidates
from futreg_keras.robot.agent import as_py_policy, drive
from futreg_keras.robot.simulator_environment import SimulatorEnvironment
from futreg_keras.sim.trials import Episode, as_player, draw_trial

ID = "futreg_keras:Office-v0"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("protocol", "robot", "own_world"),
    [("paper", None, False), ("absent", "turtlebot3", False), ("open", "turtlebot4", True)],
)
def test_gymnasium_finds_no_fault(protocol, robot, own_world, folder):
    world = folder if own_world else None
    env = gymnasium.make(ID, protocol=protocol, robot=robot, world=world, render_mode="rgb_array")
    check_env(env.unwrapped)
    env.reset(seed=1)
    seen, *_ = env.step(np.float32([0, 0, 0.3]))
    np.testing.assert_array_equal(env.render(), seen["frame"])


def test_registering_loads_no_large_library():
    script = """
import sys, gymnasium, futreg_keras
gymnasium.spec("Office-v0")
assert not {"tensorflow", "mujoco"} & set(sys.modules)
gymnasium.make("futreg_keras:Office-v0").reset()
assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_resets_go_through_the_trials_of_run_trials():
    class Straight:
        def reset(self): ...

        def act(self, frame, target):
            return (0.3, 0, 0)

    table = fk.run_trials(Straight(), trials=3, seed=5, targets=["bin", "cone"])
    env, rows = gymnasium.make(ID, targets=["bin", "cone"]), []
    for count in range(6):
        seen, info = env.reset(seed=None if count else 5)
        assert ["bin", "cone"][seen["target"]] == info["target"]
        steps, terminated = 0, False
        while not terminated:
            _, reward, terminated, _, info = env.step(np.array([0.3, 0, 0]))
            steps += 1
        rows.append((info["target"], count // 2, steps, info["outcome"], reward))
    expected = table[["target", "trial", "steps", "outcome", "success"]]
    assert sorted(rows) == list(expected.itertuples(index=False, name=None))


def test_the_step_limit_truncates_and_giving_up_terminates():
    env = gymnasium.make(ID)
    env.reset(seed=0)
    ends = [env.step(np.float32([0, 0, 0.1]))[1:4] for _ in range(19)]
    assert ends == [(0, False, False)] * 18 + [(0, False, True)]
    for protocol, reward in ("absent", 1), ("open", 0):
        simulator = SimulatorEnvironment(protocol=protocol)
        simulator.reset()
        last = simulator.give_up()
        assert last.is_last() and (last.reward, last.discount) == (reward, 0)
        assert simulator.step(np.zeros(3)).is_first()


@pytest.mark.parametrize("settings", [{"protocol": "maze"}, {"targets": ["cone", "moon"]}])
def test_bad_settings_are_refused_at_once(settings):
    with pytest.raises(ValueError, match=r"maze|moon"):
        gymnasium.make(ID, **settings)


def test_tf_agents_needs_no_policy_and_gets_a_new_trial_at_each_reset():
    simulator, twin = (SimulatorEnvironment(robot="turtlebot3", seed=3) for _ in range(2))
    frames = [simulator.reset().observation["frame"] for _ in range(2)]
    assert frames[0].shape == (120, 160, 3) and (frames[0] != frames[1]).mean() > 0.5
    np.testing.assert_array_equal(simulator.render(), frames[1])
    np.testing.assert_array_equal(twin.reset().observation["frame"], frames[0])
    np.testing.assert_allclose(simulator.action_spec().maximum, [0.3, 0.3, np.radians(30)])
    assert simulator.observation_spec()["target"].maximum == 6
    validate_py_environment(simulator, episodes=2)


@pytest.mark.parametrize(("shape", "whole"), [((16, 16, 3), False), ((24, 32, 3), True)])
def test_any_policy_drives_it_with_its_own_frames_targets_and_robot(shape, whole):
    frame = keras.Input(shape, name="frame")
    target = keras.Input((), dtype="int32", name="target")
    memory = keras.Input((1,), name="memory")
    turn = keras.layers.Embedding(2, 3, weights=[np.array([(0, 0, 0.1), (0, 0, -0.1)])])(target)
    action = turn * keras.layers.GlobalAveragePooling2D()(frame)
    values = Candidates([(0.1, 0, 0)], name="candidates")(memory)[..., 0]
    inputs = {"frame": frame, "target": target, "memory": memory}
    network = keras.Model(inputs, {"action": action, "memory": memory + 1, "values": values})
    policy = fk.Policy(network, ["plant", "ball"], robot="turtlebot3", whole_frame=whole)
    agent, trial = as_py_policy(policy), draw_trial("paper", "ball", 0, robot="turtlebot3")
    simulator, plain = SimulatorEnvironment(policy, trial), Episode(trial)
    as_player(policy)(plain)
    for _ in range(2):
        assert drive(simulator, agent)[0].action[2] < 0
        np.testing.assert_allclose(simulator.episode.path, plain.path, atol=1e-4)
    fresh = SimulatorEnvironment(policy)
    for _ in range(3):
        assert policy.targets[fresh.reset().observation["target"]] == fresh.episode.trial.target
        assert fresh.episode.trial.robot == policy.robot
