"""One look for every figure: column widths, a font size of the user's choice, embedded fonts."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from futreg_keras.data.files import staged
from futreg_keras.report.names import BLUE, GREEN, ORANGE, PINK, RED, SKY

COLUMN, PAGE = 3.25, 6.875  # inches, in a two-column paper

_LOOK: Any = {
    "axes.prop_cycle": mpl.cycler(color=[BLUE, ORANGE, GREEN, RED, SKY, PINK]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "figure.dpi": 130,
    "font.size": 8,
    "image.interpolation": "nearest",
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
}
# A target may be called "$5 box".
_ALWAYS: Any = {"figure.constrained_layout.use": True, "text.parse_math": False}
_EMBEDDED: Any = {"pdf.fonttype": 42, "pdf.use14corefonts": False}


def styled(draw: Callable[..., Figure]) -> Callable[..., Figure]:
    """Adds `font_size=`, and draws in our look wherever the user has left matplotlib's own."""

    @wraps(draw)
    def wrapper(*arguments: Any, font_size: float | None = None, **options: Any) -> Figure:
        look = {key: _LOOK[key] for key in _LOOK if mpl.rcParams[key] == mpl.rcParamsDefault[key]}
        with mpl.rc_context(look | _ALWAYS | ({"font.size": font_size} if font_size else {})):
            return draw(*arguments, **options)

    return wrapper


def lines(count: float) -> float:
    """The height of so many lines of text, in inches."""
    return count * 1.4 * mpl.rcParams["font.size"] / 72


def save_figure(figure: Figure, folder: Path, name: str) -> None:
    """Write a PDF with embedded TrueType fonts, and a PNG at 300 dpi."""
    for kind, metadata in ("pdf", {"CreationDate": None}), ("png", {}):
        with mpl.rc_context(_EMBEDDED), staged(folder / f"{name}.{kind}") as draft:
            figure.savefig(draft, dpi=300, metadata=metadata)
