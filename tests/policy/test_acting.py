"""Statuses, frames, names, broken outputs, threads and copies."""

import copy
import pickle
import threading
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tf_agents.environments.py_environment import PyEnvironment
from tf_agents.trajectories import time_step
from toys import NAMES, ROBOT, breaking, counter, frame, with_status

import futreg_keras as fk
from futreg_keras.policy import STATUSES
from futreg_keras.robot.agent import as_py_policy, drive, export_policy, load_export
from futreg_keras.robot.specs import observation, observation_spec


class Corridor(PyEnvironment):
    """Shows these frames in turn, and keeps the actions that it is given."""

    def __init__(self, policy, frames):
        super().__init__()
        self.policy, self.frames, self.actions, self.closed = policy, frames, [], False

    def observation_spec(self):
        return observation_spec(self.policy)

    def action_spec(self):
        raise NotImplementedError

    def close(self):
        self.closed = True

    def _reset(self):
        return time_step.restart(observation(self.policy, self.frames[0], "door"))

    def _step(self, action):
        self.actions.append(action)
        seen = observation(self.policy, self.frames[len(self.actions)], "door")
        last = len(self.actions) == len(self.frames) - 1
        return (time_step.termination if last else time_step.transition)(seen, 0.0)


def lite(policy, folder, signature):
    return Interpreter(str(fk.export_litert(policy, folder / "a"))).get_signature_runner(signature)


def test_without_a_status_output_only_the_zero_action_is_arrival():
    policy = counter()
    assert policy.act(frame(0), "cup") == (0, 0, 0) and policy.status == "arrived"
    assert policy.act(frame(0), "cup") == (0, 0, 1) and policy.status == "approaching"


def test_the_networks_status_and_further_outputs_are_passed_on():
    policy = counter(change=with_status)
    for status in STATUSES:
        assert policy.decide(frame(), "cup")["map"] == pytest.approx([0.4] * 3)
        assert policy.status == status
    with pytest.raises(ValueError, match="status is unknown"):
        policy.act(frame(), "cup")
    policy.reset()
    assert policy.status == "searching"


@pytest.mark.parametrize(("status", "skipped"), [("not_found", 0), ("blind", 1), ("blocked", 2)])
def test_a_drive_ends_without_moving_when_the_policy_gives_up(status, skipped, tmp_path):
    def change(outputs):
        outputs = with_status(outputs)
        return outputs | {"status": outputs["status"] + skipped * (outputs["status"] // 3)}

    policy = counter((6, 8), change, whole_frame=True)
    export_policy(policy, tmp_path)
    for agent in (as_py_policy(policy), load_export(tmp_path)):
        corridor = Corridor(policy, [frame()] * 9)
        steps = drive(corridor, agent)
        assert [STATUSES[step.policy_info["status"]] for step in steps] == [*STATUSES[:3], status]
        assert len(corridor.actions) == 3 and steps[-1].is_last() and corridor.closed


@pytest.mark.parametrize(
    ("name", "number"),
    [("action", np.nan), ("action", np.inf), ("values", np.nan), ("memory", -np.inf)],
)
def test_outputs_that_are_not_finite_are_an_error_everywhere(name, number, tmp_path):
    policy = counter(change=breaking(name, number))
    for refusal in (None, RuntimeError):  # On LiteRT, then on TensorFlow.
        each = copy.copy(policy)
        with mock.patch(
            "futreg_keras.policy.inference.Interpreter", side_effect=refusal, wraps=Interpreter
        ):
            each.act(frame(), "cup")
        with pytest.raises(ValueError, match="not finite"):
            each.act(frame(255), "cup")
        assert np.isfinite(each.memory).all()

    export_policy(policy, tmp_path)
    for agent in (as_py_policy(policy), load_export(tmp_path)):
        corridor = Corridor(policy, [frame(), frame(255), frame()])
        with pytest.raises(tf.errors.InvalidArgumentError, match="not finite"):
            drive(corridor, agent)
        assert len(corridor.actions) == 1 and corridor.closed

    act = lite(policy, tmp_path, "act")
    inputs = {"target": np.array(1, np.int32), "memory": np.zeros(1, np.float32)}
    assert act(image=np.zeros((8, 8, 3), np.float32), **inputs)["status"] == 1
    with pytest.raises(RuntimeError, match="out of bounds"):
        act(image=np.ones((8, 8, 3), np.float32), **inputs)


def test_weights_that_are_not_finite_are_an_error(tmp_path):
    policy = counter()
    policy.network.set_weights([np.nan * weight for weight in policy.network.get_weights()])
    for use in (lambda p: p.act(frame(), "cup"), as_py_policy, lambda p: lite(p, tmp_path, "act")):
        with pytest.raises(ValueError, match="not finite"):
            use(policy)


def test_a_whole_frame_is_resized_alike_in_the_export_unless_its_aspect_is_wrong(tmp_path):
    policy = counter((24, 48), robot=fk.Robot(aspect=16 / 9), whole_frame=True)
    resize, rng = lite(policy, tmp_path, "crop_resize"), np.random.default_rng(0)
    for shape in [(480, 848), (90, 160), (9, 16), (24, 48)]:
        seen = rng.integers(0, 256, (*shape, 3), np.uint8)
        seen[:, : shape[1] // 4] = 0  # which a central square would lose
        prepared = policy.prepare(seen)
        assert prepared.shape == policy.frame_shape and not prepared[:, :8].any()
        np.testing.assert_allclose(resize(frame=seen)["image"] * 255, prepared, atol=2.01)
    for shape in [(480, 640), (160, 90), (64, 64)]:
        with pytest.raises(ValueError, match=f"1.78 times.*{shape[1]} x {shape[0]}"):
            policy.act(frame(shape=shape), "cup")
        with pytest.raises(RuntimeError, match="out of bounds"):
            resize(frame=frame(shape=shape))


def test_names_match_however_their_accents_are_encoded():
    decomposed = [unicodedata.normalize("NFD", name) for name in NAMES]
    policy = fk.Policy(counter().network, decomposed)
    assert policy.targets == NAMES
    assert [policy.act(frame(), names[1])[1] for names in (NAMES, decomposed)] == [1, 1]
    for names in ([*NAMES, decomposed[1]], [], "cup", [1]):
        with pytest.raises(ValueError, match="`targets` must"):
            fk.Policy(policy.network, names)


def test_threads_that_each_begin_an_episode_each_get_their_own_answers():
    policy, together = counter(), threading.Barrier(3)

    def run(index):
        policy.reset()
        together.wait()
        return [policy.act(frame(51 * index), NAMES[index]) for _ in range(500)]

    with ThreadPoolExecutor(3) as pool:
        for index, actions in enumerate(pool.map(run, range(3))):
            expected = [(0.2 * index, index, step) for step in range(500)]
            np.testing.assert_allclose(actions, expected, atol=1e-5)


def test_threads_may_take_turns_at_one_episode_as_ros_callbacks_do():
    policy, rng = counter(), np.random.default_rng(0)
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b, ThreadPoolExecutor(1) as c:
        for _ in range(10):
            rng.choice([a, b, c]).submit(policy.reset).result()
            for step, thread in enumerate(rng.permutation([a, b, c] * 2)):
                assert thread.submit(policy.act, frame(), "cup").result()[2] == step
    assert policy.memory == [6]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))]
)
def test_a_copy_goes_on_from_the_same_memory_by_itself(clone):
    policy = counter(robot=ROBOT)
    policy.record_check([])
    policy.reset()
    policy.act(frame(), "cup")
    other = clone(policy)
    assert other.status == "approaching" and other.problems == []
    assert [each.act(frame(), "cup")[2] for each in (other, other, policy)] == [1, 2, 1]
