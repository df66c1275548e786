"""Does driving over rosbridge cost success? Paired `paper` trials, direct and over the wire.

Over the wire the policy sees JPEG frames, and each action becomes velocity commands to a simulated
robot on 127.0.0.1 whose clock runs fast. Writes one row for each trial and link, with the metres
driven and, over the wire, the seconds that took on the robot's clock, arming apart.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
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

# Rendering is most of the cost, and a whole step needs one frame.
CAMERA_RATE, STEPWISE_CAMERA_RATE = 5.0, 2.0
USUAL_METRES = 1.86


def direct(policy, agent, trial):
    environment = SimulatorEnvironment(policy, trial, self_stop=False)
    steps = len(drive(environment, agent))
    metres = np.hypot(*np.diff(environment.episode.path, axis=0)[:, :2].T).sum()
    return environment.episode, steps, metres, np.nan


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
        environment.close()
        if not environment.recording:  # It gave up on its first frame.
            return episode, steps, 0.0, 0.0
        run = fk.read_run(environment.recording)
    return episode, steps, run.metres(), run.times[-1] - run.times[0]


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
    rate = CAMERA_RATE if policy.uses_odometry else STEPWISE_CAMERA_RATE
    with SimulatedRobot(Episode(trials[0][1]), fast=True, camera_rate=rate) as server:
        for index, trial in tqdm(trials, desc="Paired trials"):
            for link, (episode, steps, metres, seconds) in {
                "direct": direct(policy, agent, trial),
                "wire": over_the_wire(policy, agent, trial, server),
            }.items():
                outcome = episode.success, steps, episode.collided, round(episode.distance, 3)
                rows.append(
                    (link, trial.target, index, *outcome, round(metres, 3), round(seconds, 2))
                )

    columns = ["link", "target", "trial", "success", "steps", "collided", "distance"]
    table = pd.DataFrame(rows, columns=[*columns, "metres", "seconds"])
    table.to_csv(options.out, index=False)
    print(table.groupby("link")[["success", "collided", "steps", "metres"]].mean().round(3))
    wire = table[(table.link == "wire") & table.success]
    pace, limit = wire.seconds.sum() / wire.metres.sum(), RobotSettings().max_speed
    print(
        f"Over the wire, turns included, {USUAL_METRES} m of a successful drive take "
        f"{USUAL_METRES * pace:.1f} s. The speed limit needs {USUAL_METRES / limit:.1f}."
    )
    paired = table.pivot(index=["target", "trial"], columns="link", values="success")
    print(pd.crosstab(paired["direct"], paired["wire"]))


if __name__ == "__main__":
    main()
