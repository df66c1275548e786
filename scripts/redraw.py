"""`make figures`: redraw every table and figure from the records in figures/."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from futreg_keras import runtime
from futreg_keras.report import architectures, charts, pictures, tables
from futreg_keras.report.style import save_figure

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


if __name__ == "__main__":
    redraw(runtime.published(), runtime.published())
