"""Conveniences for the notebooks."""

from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from futreg_keras.report.style import save_figure

NEEDS_DEMONSTRATIONS = (
    "Nothing is trained or scored here without demonstrations. Record runs under expert/<target>/ "
    "in your data set, with at least two of one target so that one can be held out."
)
NEEDS_ROBOT = (
    "There are no trials of your models, since a recording cannot answer a policy's actions. "
    "Notebook 9 drives your robot."
)


def show(figure: Figure, folder: Path | None = None, name: str = "") -> None:
    """Display a figure, and save it as PDF and PNG if given a folder."""
    if folder is not None:
        save_figure(figure, folder, name)
    plt.show()
