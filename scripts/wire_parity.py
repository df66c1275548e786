"""Does driving over rosbridge cost success? Paired `paper` trials, direct and over the wire.

Over the wire the policy sees JPEG frames, and each action becomes velocity commands to a simulated
robot on 127.0.0.1 whose clock runs fast. Writes one row for each trial and link.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import pandas as pd
from tqdm import tqdm

import futreg_keras as fk
from futreg_keras.policy import GIVEN_UP, STATUSES
from futreg_keras.robot.agent import as_py_policy, drive
from futreg_keras.robot.environments import RosEnvironment
from futreg_keras.robot.ros_robot import RobotSettings, RosRobot
from futreg_keras.robot.rosbridge import RobotError
from futreg_keras.robot.simulated import SimulatedRobot
from futreg_keras.robot.simulator_environment import SimulatorEnvironment
from futreg_keras.sim import TARGETS
from futreg_keras.sim.trials import Episode, draw_trial

CAMERA_RATE = 1.0  # rendering is most of the cost, and a step needs one frame


def direct(policy, agent, trial):
    environment = SimulatorEnvironment(policy, trial, self_stop=False)
    steps = len(drive(environment, agent))
    return environment.episode, steps


def over_the_wire(policy, agent, trial, server):
    episode = Episode(trial)
    server.place(episode)
    settings = RobotSettings(max_steps=trial.max_steps, timeout=30)
    with (
        tempfile.TemporaryDirectory() as scratch,
        RosRobot(server.address, settings) as robot,
        RosEnvironment(policy, robot, trial.target, scratch) as environment,
    ):
        robot.arm()
        # Not `drive`: here it is the judge who ends a trial early, and the robot cannot know.
        seen, memory, steps = environment.reset(), agent.get_initial_state(1), 0
        while not (seen.is_last() or episode.done):
            action, memory, info = agent.action(seen, memory)
            steps += 1
            if STATUSES[info["status"]] in GIVEN_UP:
                break
            try:
                seen = environment.step(action)
            except RobotError as fault:
                # The picture freezes once the judge has ended a trial. Other faults lose it.
                if not episode.done:
                    tqdm.write(f"{trial.target}: {fault}")
                break
    return episode, steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="in all, over the seven targets")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--policy", help="a policy folder, in place of the shipped one")
    parser.add_argument("--out", type=Path, default=fk.runtime.published() / "wire_parity.csv")
    options = parser.parse_args()
    if options.trials < 1:
        parser.error("--trials must be at least 1")

    policy = fk.load_policy(options.policy)
    agent = as_py_policy(policy)
    order = itertools.product(range(options.trials), TARGETS)
    trials = [
        (index, draw_trial("paper", target, index, options.seed, policy.robot))
        for index, target in itertools.islice(order, options.trials)
    ]
    rows = []
    with SimulatedRobot(Episode(trials[0][1]), fast=True, camera_rate=CAMERA_RATE) as server:
        for index, trial in tqdm(trials, desc="Paired trials"):
            for link, (episode, steps) in {
                "direct": direct(policy, agent, trial),
                "wire": over_the_wire(policy, agent, trial, server),
            }.items():
                outcome = episode.success, steps, episode.collided, round(episode.distance, 3)
                rows.append((link, trial.target, index, *outcome))

    columns = ["link", "target", "trial", "success", "steps", "collided", "distance"]
    table = pd.DataFrame(rows, columns=columns)
    table.to_csv(options.out, index=False)
    print(table.groupby("link")[["success", "collided", "steps"]].mean().round(3))
    paired = table.pivot(index=["target", "trial"], columns="link", values="success")
    print(pd.crosstab(paired["direct"], paired["wire"]))


if __name__ == "__main__":
    main()
