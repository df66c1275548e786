"""What a program waits for, at a usual size and at ten times it, once it has warmed up."""

import tempfile
import time

import gymnasium
import numpy as np
import pandas as pd

import futreg_keras as fk
from futreg_keras.policy import STATUSES
from futreg_keras.poses import relative
from futreg_keras.robot.agent import as_py_policy, drive
from futreg_keras.robot.environments import RosEnvironment
from futreg_keras.robot.ros_robot import RosRobot
from futreg_keras.robot.simulated import SimulatedRobot
from futreg_keras.robot.simulator_environment import SimulatorEnvironment
from futreg_keras.sim.trials import Episode, draw_trial

SEED = 7  # of trials that nothing was tuned on

policy, scene = fk.load_policy(), fk.Study().policy("scene_conv")
agent = as_py_policy(policy)
frame = Episode(draw_trial("paper", "cone", 0, SEED)).observe()
office = gymnasium.make("futreg_keras:Office-v0")
simulator = SimulatorEnvironment(policy, protocol="open", seed=SEED)


def gymnasium_steps(count):
    office.reset(seed=SEED)
    office.action_space.seed(SEED)
    for _ in range(count):
        if any(office.step(office.action_space.sample())[2:4]):
            office.reset()


def tf_agents_steps(count):
    seen = simulator.reset()
    for _ in range(count):
        if seen.is_first():
            memory = agent.get_initial_state(1)
        action, memory, _ = agent.action(seen, memory)
        seen = simulator.step(action)


def imagine(count):
    scene.imagine(frame, np.resize(scene.candidates, (count, 3)))


def over_rosbridge(index):
    """Metres to the target, and real seconds: to arm, to drive, and the least that could take."""
    episode = Episode(draw_trial("open", "cone", index, SEED))
    metres = episode.distance
    with (
        tempfile.TemporaryDirectory() as scratch,
        SimulatedRobot(episode) as server,
        RosRobot(server.address) as robot,
        RosEnvironment(policy, robot, "cone", scratch) as environment,
    ):
        started = time.perf_counter()
        robot.arm()
        armed = time.perf_counter()
        steps = drive(environment, agent)
        driven = time.perf_counter()
        poses = fk.read_run(environment.recording).poses
    assert STATUSES[steps[-1].policy_info["status"]] == "arrived"
    dx, dy, turn = relative(poses[:-1], poses[1:]).T
    limits = robot.settings
    least = np.maximum(np.hypot(dx, dy) / limits.max_speed, abs(turn) / limits.max_turn_rate).sum()
    return metres, armed - started, driven - armed, least


calls = {
    "Gymnasium steps, with random actions": (gymnasium_steps, 100),
    "TF-Agents steps, with the shipped policy": (tf_agents_steps, 50),
    "Frames imagined by the conv scene model, in one call": (imagine, 18),
    "Trials of the shipped policy": (
        lambda n: fk.run_trials(policy, trials=n // 7, seed=SEED),
        7,
    ),
    "Trials of the conv scene model": (
        lambda n: fk.run_trials(scene, trials=n // 7, seed=SEED),
        14,
    ),
}
rows = []
for name, (call, count) in calls.items():
    call(count), call(2 * count)
    clock = [time.perf_counter()]
    for size in count, 10 * count:
        call(size)
        clock.append(time.perf_counter())
    rows.append((name, count, *(f"{seconds:.3g}" for seconds in np.diff(clock))))
metres, *seconds = np.mean([over_rosbridge(index) for index in range(2)], axis=0)
parts = (
    "Arming a robot over rosbridge",
    f"Finding and reaching a target {metres:.1f} m away over rosbridge",
    "The same path at the speed limits",
)
rows += [(name, 1, f"{took:.0f}", "–") for name, took in zip(parts, seconds, strict=True)]

table = pd.DataFrame(rows, columns=["What", "Count", "Seconds", "Seconds for ten times as many"])
table.to_csv(fk.runtime.published() / "benchmark_calls.csv", index=False)
print(table.to_string(index=False))
