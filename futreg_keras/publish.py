"""`make publish`: record a `paper` study in figures/. `make figures`: redraw from the records."""

import argparse
import dataclasses
import io
import json
import platform
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from futreg_keras import runtime
from futreg_keras.cache import write_file
from futreg_keras.report import architectures, charts, pictures, tables
from futreg_keras.report.style import save_figure

if TYPE_CHECKING:
    from futreg_keras.study import Study

FORMAT_VERSION = 1
COMPARISONS = [
    ("scene_conv", "scene_linear", "paper"),
    ("scene_conv", "q", "paper"),
    ("scene_linear", "q", "paper"),
    ("scene_conv", "state_conv", "paper"),
    ("scene_conv", "cloning", "paper"),
    ("scene_conv", "cloning_labels", "paper"),
    ("geometric", "scene_conv", "paper"),
    *(("geometric", "q_plus", protocol) for protocol in tables.PROTOCOLS),
    *(("geometric", "cloning_plus", protocol) for protocol in ("paper", "clutter")),
    ("ablation_full", "ablation_one_step", "clutter"),
    ("ablation_full", "ablation_no_planning", "clutter"),
    *(("ablation_full", "ablation_no_dreams", protocol) for protocol in ("paper", "new_room")),
]


def record(study: "Study", folder: Path) -> None:
    """Train and run whatever is not cached, and write every record that `redraw` needs."""
    from futreg_keras import evaluation, experiments, samples
    from futreg_keras.data.labels import make_lessons
    from futreg_keras.data.pairs import make_pairs
    from futreg_keras.study import NAVIGATORS

    def keep(name: str, table: pd.DataFrame) -> None:
        write_file(folder / f"{name}.csv", table.round(5).to_csv(index=False).encode())

    def keep_sample(name: str, sample: dict[str, Any]) -> None:
        file = io.BytesIO()
        np.savez_compressed(file, **sample)
        write_file(folder / f"{name}.npz", file.getvalue())

    policies = {name: study.policy(name) for name in (*experiments.LEARNED, *NAVIGATORS)}
    kinds = ("linear", "conv", "state", "geometric")
    regressors = {f"{kind}_regressor": study.regressor(kind) for kind in kinds}
    joint = {name: policies[name].regressor for name in ("scene_linear", "scene_conv")}
    held_out = make_lessons(study.held_out.expert)
    pairs = make_pairs(study.held_out.exploration)
    keep("prediction_scores", evaluation.prediction_scores(regressors | joint, pairs))
    keep("action_errors", evaluation.action_errors(policies, study.lessons, held_out))
    parts = (
        experiments.table2_trials,
        experiments.protocol_trials,
        experiments.ablation_trials,
        experiments.demonstration_trials,
    )
    trials = pd.concat([part(study) for part in parts]).drop_duplicates(ignore_index=True)
    keep("trials", trials)
    keep("curves", pd.concat(study.curves, names=["model"]).reset_index(0).drop(columns="seconds"))

    frame = held_out.frames[samples.typical_rows(held_out, 3)[0]]
    imagining = joint | {name: policies[name].regressor for name in ("state_conv", "geometric")}
    keep_sample("futures", samples.futures(imagining, frame))
    valued = {name: policies[name] for name in ("q", "scene_linear", "scene_conv")}
    keep_sample("values", samples.values(valued, held_out))
    for name, model in ("trajectory", "scene_conv"), ("failures", "geometric"):
        own = trials[trials.model == model]
        keep_sample(name, getattr(samples, name)(policies[model], own, experiments.TRIAL_SEED))

    git = ["git", "-C", str(Path(__file__).parent), "rev-parse", "HEAD"]
    packages = ("tensorflow", "keras", "mujoco", "numpy", "scipy", "pillow")
    about = {
        "format_version": FORMAT_VERSION,
        "source": "simulated",
        "commit": subprocess.run(git, capture_output=True, text=True).stdout.strip(),
        "profile": dataclasses.asdict(study.profile),
        "training_seed": study.seed,
        "trial_seed": experiments.TRIAL_SEED,
        "python": platform.python_version(),
        "packages": {name: version(name) for name in packages},
        "parameters": {name: policy.network.count_params() for name, policy in policies.items()},
        "learned_camera": regressors["geometric_regressor"].get_layer("camera").calibration(),
    }
    write_file(folder / "provenance.json", (json.dumps(about, indent=2) + "\n").encode())


def redraw(records: Path, folder: Path) -> None:
    """Every table and figure, from the records alone."""
    trials, curves = (pd.read_csv(records / f"{name}.csv") for name in ("trials", "curves"))
    for name, table in {
        "table1": tables.table1(pd.read_csv(records / "action_errors.csv")),
        "table2": tables.table2(trials),
        "table2_two_targets": tables.table2_two_targets(trials),
        "table_prediction": tables.prediction_table(pd.read_csv(records / "prediction_scores.csv")),
        "table_protocols": tables.protocol_table(trials),
        "table_ablations": tables.protocol_table(trials, ablations=True),
        "table_comparisons": tables.paired(trials, COMPARISONS),
    }.items():
        tables.save_table(table, folder, name)

    def sample(name: str) -> dict[str, np.ndarray]:
        with np.load(records / f"{name}.npz") as arrays:
            return dict(arrays)

    ablated = trials.model.str.startswith("ablation_")
    protocols = ("paper", "search", "clutter", "new_room")
    for name, figure in {
        "figure1_architectures": architectures.architectures(sample("futures")),
        "figure2_trajectory": pictures.trajectory(sample("trajectory")),
        "imagined_futures": pictures.futures(sample("futures")),
        "values_over_actions": pictures.values(sample("values")),
        "learning_curves": charts.learning_curves(dict(iter(curves.groupby("model")))),
        "success": charts.success_rates(trials[~ablated]),
        "protocols": charts.success_rates(trials[~ablated], protocols),
        "ablations": charts.success_rates(trials[ablated], protocols),
        "demonstrations": charts.demonstrations(trials),
        "failures": pictures.failures(sample("failures")),
    }.items():
        save_figure(figure, folder, name)
        plt.close(figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--redraw", action="store_true", help="draw from the records; train nothing"
    )
    if not parser.parse_args().redraw:
        from futreg_keras.policy import SHIPPED
        from futreg_keras.study import Study

        study = Study("paper")
        record(study, runtime.published())
        with tempfile.TemporaryDirectory() as scratch:
            study.policy("geometric").save(scratch)
            for file in Path(scratch).iterdir():
                write_file(SHIPPED / file.name, file.read_bytes())
    redraw(runtime.published(), runtime.published())


if __name__ == "__main__":
    main()
