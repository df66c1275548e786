"""Conveniences for the notebooks."""

from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

from futreg_keras.report.captions import CAPTIONS
from futreg_keras.report.floats import save_float

if TYPE_CHECKING:
    from futreg_keras.study.study import Study

NEEDS_DEMONSTRATIONS = (
    "Nothing is trained or scored here without demonstrations. Record runs under expert/<target>/ "
    "in your data set, with at least two of one target so that one can be held out."
)
NEEDS_ROBOT = (
    "There are no trials of your models, since a recording cannot answer a policy's actions. "
    "Notebook 10 drives your robot."
)


def keep(study: "Study", name: str, thing: pd.DataFrame | Figure, caption: str = "") -> None:
    """Display a table or a figure, and save it in `study.results` with a captioned LaTeX float.

    The notebooks' own names need no `caption`.
    """
    caption = f"{caption or CAPTIONS.get(name, name)} {study.description}"
    save_float(thing, study.results, name, caption)
    if isinstance(thing, Figure):
        show(thing)
    else:
        display(thing)


def show(figure: Figure) -> None:
    """Display a figure now, and not again at the end of the cell."""
    display(figure)
    plt.close(figure)
