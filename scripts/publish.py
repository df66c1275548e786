"""`make publish`: record `paper` studies in figures/."""

import argparse
import dataclasses
import io
import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from futreg_keras import runtime
from futreg_keras.data.files import write_file
from scripts.records import commit

if TYPE_CHECKING:
    from futreg_keras.study.study import Study

FORMAT_VERSION = 1
SEEDS = (0, 1, 2)
STAGES = ("autoencoder", "linear_regressor", "conv_regressor", "state_regressor", "value")
HARDER = ("search", "clutter", "new_room")
TRIALS, HARDER_TRIALS = 50, 20  # of each target


def _keep(folder: Path, name: str, table: pd.DataFrame, seed: int) -> None:
    """Replace one training seed's rows of a record, and leave the other seeds' as they are."""
    path, table = folder / f"{name}.csv", table.assign(seed=seed).round(5)
    if path.exists():
        table = pd.concat([pd.read_csv(path).query("seed != @seed"), table])
    write_file(path, table.sort_values("seed", kind="stable").to_csv(index=False).encode())


def _keep_samples(study: "Study", trials: pd.DataFrame, folder: Path) -> None:
    from futreg_keras.study import samples

    imagining = ("scene_linear", "scene_conv", "state_conv")
    policies = {name: study.policy(name) for name in ("q", *imagining)}
    regressors = {name: policies[name].regressor for name in imagining}
    own = trials[trials.model == "scene_conv"]
    drive = samples.trajectory(study, policies["scene_conv"], own)
    steps = [
        samples.decision(policies["scene_conv"], frame, drive["target"])
        for frame in drive["frames"][:-1]
    ]
    arrays = {
        "decisions": {key: np.array([step[key] for step in steps]) for key in steps[0]},
        "futures": samples.futures(study, regressors),
        "values": samples.values(study, {n: policies[n] for n in ("q", *imagining[:2])}),
        "trajectory": drive,
        "failures": samples.failures(study, policies["scene_conv"], own),
    }
    for name, sample in arrays.items():
        file = io.BytesIO()
        np.savez_compressed(file, **sample)
        write_file(folder / f"{name}.npz", file.getvalue())


def _keep_provenance(study: "Study", folder: Path, **facts: Any) -> None:
    path = folder / "provenance.json"
    seeds = json.loads(path.read_bytes())["training_seeds"] if path.exists() else {}
    packages = ("tensorflow", "keras", "mujoco", "numpy", "scipy", "pillow")
    seeds[str(study.seed)] = {
        "commit": commit(),
        "profile": dataclasses.asdict(study.profile),
        "python": platform.python_version(),
        "packages": {name: version(name) for name in packages},
        **facts,
    }
    about = {"format_version": FORMAT_VERSION, "source": "simulated", "training_seeds": seeds}
    write_file(path, (json.dumps(about, indent=2) + "\n").encode())


def record(study: "Study", folder: Path) -> None:
    """Train and run whatever is not cached, and write this seed's records.

    Every seed gives every model's scores and protocols. The first also gives the controls, which
    learn nothing, the learning curves and the pictures.
    """
    from futreg_keras import load_policy
    from futreg_keras.navigator.guarded import with_guard
    from futreg_keras.study import evaluation, experiments

    first = study.seed == SEEDS[0]
    policies = {name: study.policy(name) for name in study.policy_names()}
    regressors = {name: one.regressor for name, one in policies.items() if one.regressor}
    scores = evaluation.prediction_scores(regressors, study.pairs(study.held_out))
    errors = evaluation.action_errors(study, policies)
    parts = [experiments.table2_trials(study, TRIALS)]
    for name in *policies, "expert":
        parts.append(experiments.trials_of(study, name, HARDER, trials=HARDER_TRIALS))
    guarded = with_guard(policies["scene_conv"], load_policy())
    for protocol, count in ("paper", TRIALS), ("clutter", HARDER_TRIALS):
        parts.append(experiments.trials_of(study, "scene_conv_guarded", [protocol], guarded, count))
    trials = pd.concat(parts, ignore_index=True)

    records = {"prediction_scores": scores, "action_errors": errors, "trials": trials}
    if first:
        curves = pd.concat(study.curves(*STAGES, *policies), names=["model"]).reset_index(0)
        records["curves"] = curves.drop(columns="seconds")
        _keep_samples(study, trials, folder)
    else:
        controls = ["copy", "constant", "steady_expert", *experiments.CONTROLS]
        records = {name: table[~table.model.isin(controls)] for name, table in records.items()}
    for name, table in records.items():
        _keep(folder, name, table, study.seed)
    _keep_provenance(
        study,
        folder,
        trial_seed=experiments.TRIAL_SEED,
        parameters={name: policy.network.count_params() for name, policy in policies.items()},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS, help="training seeds")
    options = parser.parse_args()
    for seed in options.seeds:
        from futreg_keras.study.study import Study

        record(Study("paper", seed=seed, use_saved=False), runtime.published())


if __name__ == "__main__":
    main()
