"""Record the navigator's trials in figures/navigation/.

    python -m scripts.navigation GALLERY [EXPERIMENT ...]

Each experiment writes one file, and is skipped if that is there. `shipped` also replaces the
shipped policy, with the head that `scripts.free_space` made, if it is in the workspace, so run
that one first. All have training seed 0 and trial seed 0. Settings were tuned on other seeds.
"""

import argparse
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import keras
import pandas as pd
import tensorflow as tf

import futreg_keras as fk
from futreg_keras.body import IDEAL, PRESETS
from futreg_keras.navigator import trunk
from futreg_keras.navigator.check import check
from futreg_keras.navigator.eyes import Eyes
from futreg_keras.navigator.guard import Hazards
from futreg_keras.navigator.settings import Settings
from futreg_keras.navigator.training import Trainer, in_step, split
from futreg_keras.policy import SHIPPED
from futreg_keras.sim import CHANGES, read_world
from futreg_keras.sim.cached import simulated_dataset, usual_dataset
from scripts.free_space import HEAD
from scripts.records import run_missing

RECORDS = fk.runtime.published() / "navigation"
OWN_STOP = {"open": 10, "blocked": 10, "hidden": 6, "absent": 6}  # trials of each target
OFFICE_PROTOCOLS = ("paper", "self_stop", "search", "clutter", "new_room")
CHANGE_TRIALS = 10


def no_guard(body, settings, state, steps):
    nothing = tf.zeros(len(steps), bool)
    return Hazards(nothing, nothing, tf.zeros(len(steps)))


ABLATIONS = {
    "ablation_full": {},
    "ablation_no_guard": {"guard": no_guard},
    "ablation_no_compass": {"settings": Settings(compass=False)},
    "ablation_no_foot": {"settings": Settings(floor_ranging=False)},
    "ablation_no_sweep": {"settings": Settings(sweep=False)},
}


def trials(model, policy, protocol, count, **where):
    stops = protocol == "self_stop"
    rows = fk.run_trials(policy, "paper" if stops else protocol, count, self_stop=stops, **where)
    print(
        model, protocol, where.get("change", ""), rows.outcome.value_counts().to_dict(), flush=True
    )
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
    robot = replace(PRESETS["turtlebot3"], camera_height=0.3, height=0.34)
    dataset = in_step(simulated_dataset(robot, world, 3, 800, 3, "whole"))
    rows = checked("wrong_height", policy, dataset, ["open"], robot=robot, world=world)
    return rows.assign(robot="turtlebot3")


def changes():
    policy = usual("turtlebot3", None)[1].policy()
    parts = [trials("geometric", policy, "blocked", CHANGE_TRIALS, change=name) for name in CHANGES]
    slow = trials(
        "whole_steps", policy, "blocked", CHANGE_TRIALS, change="person", interval=float("inf")
    )
    return pd.concat([*parts, slow])


def ablations(world):
    trainer, parts = usual("turtlebot3", world)[1], []
    for name, changed in ABLATIONS.items():
        policy = trainer.policy(**changed)
        parts += [
            trials(name, policy, key, OWN_STOP[key], world=world) for key in ("blocked", "hidden")
        ]
    return pd.concat(parts)


def shipped():
    study, eyes = fk.Study("paper", use_saved=False), None
    if HEAD.exists():
        eyes = Eyes(trunk.fetch(trunk.DEFAULT, "trunk"), keras.saving.load_model(HEAD))
    dataset = in_step(study.whole)
    policy = Trainer(split(dataset)[0], study.profile.navigator, eyes=eyes).policy()
    policy.record_check(check(policy, dataset).problems)
    shutil.rmtree(SHIPPED)
    policy.save(SHIPPED)
    return pd.concat(trials("geometric", policy, name, 20) for name in OFFICE_PROTOCOLS)


def other_cameras():
    robots = {
        "with a real robot's faults": replace(IDEAL, faults=True),
        "camera 3° up": replace(IDEAL, camera_pitch=9),
        "camera 3° down": replace(IDEAL, camera_pitch=15),
    }
    policy = fk.load_policy()
    parts = {
        name: trials("geometric", policy, "clutter", 10, robot=one) for name, one in robots.items()
    }
    parts["with a poor webcam"] = trials("geometric", policy, "clutter", 20, change="webcam")
    return pd.concat(part.assign(robot=name) for name, part in parts.items())


def experiments(gallery):
    made = {"shipped": shipped, "cameras": other_cameras, "changes": changes}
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
