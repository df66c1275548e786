"""Two conveniences for the notebooks."""

from pathlib import Path

import matplotlib.pyplot as plt
from IPython import get_ipython
from matplotlib.figure import Figure

from futreg_keras.report.style import save_figure

NEEDS_DEMONSTRATIONS = (
    "this needs demonstrations. Record runs under expert/<target>/ in your data set, with at "
    "least two of one target so that one can be held out."
)
NEEDS_ROBOT = (
    "trials need a robot, since a recording cannot answer a policy's actions. The last notebook "
    "drives yours."
)


def show(figure: Figure, folder: Path | None = None, name: str = "") -> None:
    """Display a figure, and save it as PDF and PNG if given a folder."""
    if folder is not None:
        save_figure(figure, folder, name)
    plt.show()


def skip_rest_unless(ready: bool, reason: str) -> None:
    """Unless `ready`, later cells only give `reason`, until the settings cell is rerun."""
    if ready:
        return
    print(f"Skipping the rest: {reason}")
    transformers = get_ipython().input_transformers_cleanup

    def skip(lines: list[str]) -> list[str]:
        if any(line.startswith("FUTREG_DATA =") for line in lines):
            get_ipython().input_transformers_cleanup[:] = [t for t in transformers if t is not skip]
            return lines
        return [f"print({f'Skipped: {reason}'!r})\n"]

    transformers.append(skip)
