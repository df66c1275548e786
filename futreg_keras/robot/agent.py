"""A policy's Keras network as a TF-Agents policy: drive with it, export it, load it again."""

import logging
from contextlib import suppress
from pathlib import Path

import futreg_keras.robot.prerequisites  # noqa: F401

import numpy as np
import tensorflow as tf
from tf_agents.environments import py_environment
from tf_agents.policies import policy_saver, py_policy, py_tf_eager_policy, tf_policy
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import PolicyStep, TimeStep, Trajectory, time_step, trajectory

from futreg_keras.policy import Policy
from futreg_keras.policy.inference import BROKEN, GIVEN_UP, STATUSES, frozen
from futreg_keras.robot.specs import ACTION_SPEC, observation_spec


class KerasPolicy(tf_policy.TFPolicy):
    """The network's memory is the policy state. The info is its "values" and "status" index."""

    def __init__(self, policy: Policy):
        super().__init__(
            time_step.time_step_spec(tensor_spec.from_spec(observation_spec(policy))),
            tensor_spec.from_spec(ACTION_SPEC),
            policy_state_spec=tf.TensorSpec([policy.memory_size], name="memory"),
            info_spec={
                "values": tf.TensorSpec(policy.network.output["values"].shape[1:], name="values"),
                "status": tf.TensorSpec([], tf.int32, name="status"),
            },
        )
        self._network = frozen(policy.network)

    def _action(self, time_step: TimeStep, policy_state: tf.Tensor, seed: None) -> PolicyStep:
        # TF-Agents has already zeroed the memory if this is an episode's first step.
        frame = tf.cast(time_step.observation["frame"], tf.float32) * (1 / 255)
        target = time_step.observation["target"]
        outputs = self._network({"frame": frame, "target": target, "memory": policy_state})
        # A tf.function runs this before it returns anything.
        tf.debugging.Assert(tf.reduce_all(outputs["status"] < len(STATUSES)), [BROKEN])
        info = {name: outputs[name] for name in self.info_spec}
        return PolicyStep(outputs["action"], outputs["memory"], info)


class _Agent(py_tf_eager_policy.PyTFEagerPolicyBase):
    """Puts an observation's "moved", if it has one, at the end of the memory.

    So the graph takes only a frame and a target, and drives in any environment that has those.
    """

    uses_odometry = False

    def warm_up(self) -> None:
        """Decide once now, since the first decision takes seconds."""
        specs = self.time_step_spec.observation
        blank = {name: np.zeros(spec.shape, spec.dtype) for name, spec in specs.items()}
        with suppress(tf.errors.InvalidArgumentError):  # Only a real frame's outputs matter.
            self.action(time_step.restart(blank), self.get_initial_state(1))

    def _action(
        self, time_step: TimeStep, policy_state: tf.Tensor, seed: None = None
    ) -> PolicyStep:
        seen = dict(time_step.observation)
        moved = seen.pop("moved", None)
        if moved is not None and self.uses_odometry:
            moved = np.asarray(moved, np.float32)[None]
            policy_state = tf.concat([policy_state[:, : -moved.size], moved], 1)
        return super()._action(time_step._replace(observation=seen), policy_state, seed)


class _Compiled(_Agent, py_tf_eager_policy.PyTFEagerPolicy):
    pass


class _Exported(_Agent, py_tf_eager_policy.SavedModelPyTFEagerPolicy):
    pass


def as_py_policy(policy: Policy) -> py_policy.PyPolicy:
    """`policy` in the form that a Python driver calls, compiled into one graph and warmed up."""
    agent = _Compiled(KerasPolicy(policy), use_tf_function=True)
    agent.uses_odometry = policy.uses_odometry
    agent.warm_up()
    return agent


def drive(environment: py_environment.PyEnvironment, agent: py_policy.PyPolicy) -> list[Trajectory]:
    """Run one episode and return its steps. The environment is closed however it ends.

    A step on which the policy gives up is the last, and its action is not carried out.
    """
    steps: list[Trajectory] = []
    if hasattr(environment, "whole_steps") and not getattr(agent, "uses_odometry", True):
        environment.whole_steps = True  # whatever the environment's own policy could do
    with environment:
        now, memory = environment.reset(), agent.get_initial_state(1)
        while not now.is_last():
            choice = agent.action(now, memory)
            status = choice.info.get("status") if isinstance(choice.info, dict) else None
            if status is not None and STATUSES[status] in GIVEN_UP:
                then = time_step.termination(now.observation, reward=0.0)
                if hasattr(environment, "give_up"):  # A simulator judges whether that was right.
                    then = environment.give_up(STATUSES[status])
            else:
                then = environment.step(choice.action)
            steps.append(trajectory.from_transition(now, choice, then))
            now, memory = then, choice.state
    return steps


def export_policy(policy: Policy, folder: str | Path) -> None:
    """Write a SavedModel that runs without this library. Its metadata names the targets."""
    about = {"targets": list(policy.targets), "uses_odometry": policy.uses_odometry}
    metadata = {name: tf.Variable(value, trainable=False) for name, value in about.items()}
    # It warns of the missing `distribution()`, with which loading would need TF Probability.
    logging.disable(logging.WARNING)
    try:
        saver = policy_saver.PolicySaver(KerasPolicy(policy), metadata=metadata)
        saver.save(str(Path(folder).expanduser()))
    finally:
        logging.disable(logging.NOTSET)


def load_export(folder: str | Path) -> py_policy.PyPolicy:
    """What `export_policy` wrote, ready for `drive`."""
    folder = Path(folder).expanduser()
    if not (folder / policy_saver.POLICY_SPECS_PBTXT).is_file():
        raise FileNotFoundError(f"No exported policy in {folder}")
    agent = _Exported(str(folder), load_specs_from_pbtxt=True)
    agent.uses_odometry = bool(agent.get_metadata().get("uses_odometry", False))
    agent.warm_up()
    return agent
