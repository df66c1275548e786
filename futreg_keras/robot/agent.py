"""A policy's Keras network as a TF-Agents policy: drive with it, export it, load it again."""

import logging
from pathlib import Path

import tensorflow as tf
from tf_agents.drivers import py_driver
from tf_agents.environments import py_environment
from tf_agents.policies import policy_saver, py_policy, py_tf_eager_policy, tf_policy
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import PolicyStep, TimeStep, Trajectory, time_step_spec

from futreg_keras.policy import Policy
from futreg_keras.policy.inference import frozen
from futreg_keras.robot.specs import ACTION_SPEC, observation_spec


class KerasPolicy(tf_policy.TFPolicy):
    """The network's memory is the policy state, and its values for the candidates are the info."""

    def __init__(self, policy: Policy):
        super().__init__(
            time_step_spec(tensor_spec.from_spec(observation_spec(policy))),
            tensor_spec.from_spec(ACTION_SPEC),
            policy_state_spec=tf.TensorSpec([policy.memory_size], name="memory"),
            info_spec=tf.TensorSpec([len(policy.candidates)], name="values"),
        )
        self._network = frozen(policy.network)

    def _action(self, time_step: TimeStep, policy_state: tf.Tensor, seed: None) -> PolicyStep:
        # TF-Agents has already zeroed the memory if this is an episode's first step.
        frame = tf.cast(time_step.observation["frame"], tf.float32) * (1 / 255)
        target = time_step.observation["target"]
        outputs = self._network({"frame": frame, "target": target, "memory": policy_state})
        return PolicyStep(outputs["action"], outputs["memory"], outputs["values"])


def as_py_policy(policy: Policy) -> py_policy.PyPolicy:
    """`policy` in the form that a Python driver calls, compiled into one graph."""
    return py_tf_eager_policy.PyTFEagerPolicy(KerasPolicy(policy), use_tf_function=True)


def drive(environment: py_environment.PyEnvironment, agent: py_policy.PyPolicy) -> list[Trajectory]:
    """Run one episode and return its steps. The environment is closed however it ends."""
    steps: list[Trajectory] = []
    driver = py_driver.PyDriver(
        environment, agent, [steps.append], max_episodes=1, end_episode_on_boundary=False
    )
    with environment:
        driver.run(environment.reset(), agent.get_initial_state(1))
    return steps


def export_policy(policy: Policy, folder: str | Path) -> None:
    """Write a SavedModel that runs without this library. Its metadata names the targets."""
    targets = tf.Variable(list(policy.targets), trainable=False)
    # It warns of the missing `distribution()`, with which loading would need TF Probability.
    logging.disable(logging.WARNING)
    try:
        saver = policy_saver.PolicySaver(KerasPolicy(policy), metadata={"targets": targets})
        saver.save(str(Path(folder).expanduser()))
    finally:
        logging.disable(logging.NOTSET)


def load_export(folder: str | Path) -> py_policy.PyPolicy:
    """What `export_policy` wrote, ready for `drive`."""
    folder = Path(folder).expanduser()
    if not (folder / policy_saver.POLICY_SPECS_PBTXT).is_file():
        raise FileNotFoundError(f"No exported policy in {folder}")
    return py_tf_eager_policy.SavedModelPyTFEagerPolicy(str(folder), load_specs_from_pbtxt=True)
