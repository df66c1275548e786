"""Record the trials of `geometric`, its rivals and its ablations in figures/navigation/.

    python -m scripts.navigation GALLERY [EXPERIMENT ...]

Each experiment writes one file, and is skipped if that is there. `shipped` also replaces the
shipped policy. All have training seed 0, and trial seed 0; settings were tuned on trial seed 100.
"""

import argparse
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

import futreg_keras as fk
from futreg_keras.body import IDEAL, PRESETS
from futreg_keras.navigator.check import check
from futreg_keras.navigator.training import Trainer, in_step, split
from futreg_keras.policy import SHIPPED
from futreg_keras.sim import read_world
from futreg_keras.sim.cached import simulated_dataset, usual_dataset
from scripts.records import run_missing

RECORDS = fk.runtime.published() / "navigation"
OWN_STOP = {"open": 10, "blocked": 10, "hidden": 6, "absent": 6}  # trials of each target
OFFICE_PROTOCOLS = ("paper", "self_stop", "search", "clutter", "new_room")
ABLATIONS = {
    "ablation_full": {},
    "ablation_no_guard": {"Guard": {"margin": -PRESETS["turtlebot3"].radius, "goal_radius": 0.0}},
    "ablation_no_compass": {"Compass": {"sharpness": 0.0}},
    "ablation_one_sweep": {"Steer": {"sweeps": 1}},
    "ablation_no_foot": {"LocateTarget": {"foot_within": 0.0}},
}


def trials(model, policy, protocol, count, **where):
    stops = protocol == "self_stop"
    rows = fk.run_trials(policy, "paper" if stops else protocol, count, self_stop=stops, **where)
    print(model, protocol, rows.outcome.value_counts().to_dict(), flush=True)
    return rows.assign(model=model, protocol=protocol, seed=0)


def usual(robot, world, demonstrations=None):
    """The usual data set, and a trainer that sees what `futreg train` would, or fewer runs."""
    dataset = in_step(usual_dataset(robot, world))
    runs = split(dataset)[0]
    expert = {name: shown[:demonstrations] for name, shown in runs.expert.items()}
    return dataset, Trainer(replace(runs, expert=expert))


def checked(model, policy, dataset, protocols, **where):
    problems = check(policy, dataset).problems
    print(model, "check:", *problems or ["passed"], sep="\n  ", flush=True)
    parts = [trials(model, policy, name, OWN_STOP[name], **where) for name in protocols]
    return pd.concat(parts).assign(check_problems=len(problems))


def own_room(robot, world):
    dataset, trainer = usual(robot, world)
    return checked("geometric", trainer.policy(), dataset, OWN_STOP, world=world)


def few_demonstrations(robot, world, count):
    dataset, trainer = usual(robot, world, count)
    return checked(f"demonstrations_{count}", trainer.policy(), dataset, ["open"], world=world)


def moved_camera(world):
    """The camera is mounted twice as high as the policy was told."""
    policy = usual("turtlebot3", world)[1].policy()
    robot = replace(PRESETS["turtlebot3"], camera_height=0.3)
    dataset = in_step(simulated_dataset(robot, world, 3, 800, 3, "whole"))
    rows = checked("wrong_height", policy, dataset, ["open"], robot=robot, world=world)
    return rows.assign(robot="turtlebot3")


def ablations(world):
    trainer = usual("turtlebot3", world)[1]
    return pd.concat(
        trials(name, trainer.policy(**settings), "blocked", OWN_STOP["blocked"], world=world)
        for name, settings in ABLATIONS.items()
    )


def shipped():
    study = fk.Study("paper", use_saved=False)
    policy = study.policy("geometric")
    policy.record_check(check(policy, study.whole).problems)
    shutil.rmtree(SHIPPED)
    policy.save(SHIPPED)
    return pd.concat(trials("geometric", policy, name, 20) for name in OFFICE_PROTOCOLS)


def other_cameras():
    robots = {
        "with a webcam's faults": replace(IDEAL, faults=True),
        "camera 3° up": replace(IDEAL, camera_pitch=9),
        "camera 3° down": replace(IDEAL, camera_pitch=15),
    }
    policy = fk.load_policy()
    return pd.concat(
        trials("geometric", policy, "clutter", 10, robot=robot).assign(robot=name)
        for name, robot in robots.items()
    )


def rival(name):
    policy = fk.Study("paper", use_saved=False).policy(name)
    return pd.concat(trials(name, policy, protocol, 20) for protocol in ("paper", "clutter"))


def experiments(gallery):
    made = {"shipped": shipped, "cameras": other_cameras}
    made |= {name: partial(rival, name) for name in ("q_plus", "cloning_plus")}
    for room, world in ("office", None), ("gallery", gallery):
        for robot in "turtlebot3", "turtlebot4":
            made[f"{robot}_{room}"] = partial(own_room, robot, world)
    made["turtlebot4_gallery_2"] = partial(few_demonstrations, "turtlebot4", gallery, 2)
    made["turtlebot3_gallery_1"] = partial(few_demonstrations, "turtlebot3", gallery, 1)
    return made | {
        "height": partial(moved_camera, gallery),
        "ablations": partial(ablations, gallery),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gallery", type=Path, help="the scanned room's folder")
    parser.add_argument("names", nargs="*", help="the experiments; by default all")
    options = parser.parse_args()
    known = experiments(read_world(options.gallery, without=["sugar"]))
    run_missing(known, options.names, RECORDS)


if __name__ == "__main__":
    main()
