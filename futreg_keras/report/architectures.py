"""The paper's Figure 1, with the shapes used here and real predictions as its thumbnails."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Polygon, Rectangle

from futreg_keras.report.pictures import Sample
from futreg_keras.report.style import BLUE, GREEN, ORANGE, PAGE, PINK, SKY, styled

_TOP, _LOW = 1.3, 0.3


def _arrow(axes: Axes, start: float, end: float, y: float = _TOP) -> None:
    style = {"arrowstyle": "-|>", "color": "0.25", "lw": 0.7, "shrinkA": 1, "shrinkB": 1}
    axes.annotate("", (end, y), (start, y), arrowprops=style)


def _network(
    axes: Axes, x: float, y: float, name: str, colour: str, ends: tuple[float, ...]
) -> None:
    """A block one unit long, with an arrow in and an arrow out."""
    left, right = ends
    corners = [(x, y - left), (x, y + left), (x + 1, y + right), (x + 1, y - right)]
    axes.add_patch(Polygon(corners, facecolor=to_rgba(colour, 0.3), edgecolor=colour))
    axes.text(x + 0.5, y, name, ha="center", va="center")
    _arrow(axes, x - 0.4, x, y)
    _arrow(axes, x + 1, x + 1.4, y)


def _tensor(axes: Axes, x: float, y: float, shape: str, colour: str) -> None:
    if "×" in shape:
        for shift in (0.16, 0.08, 0):
            corner = (x + shift, y - 0.36 + shift)
            axes.add_patch(Rectangle(corner, 0.56, 0.56, facecolor=colour, edgecolor="white"))
    else:
        axes.add_patch(Rectangle((x + 0.25, y - 0.42), 0.18, 0.84, color=colour))
    above = y > _LOW
    axes.text(x + 0.35, y + (0.5 if above else -0.66), shape, ha="center", fontsize=6)


def _frame(axes: Axes, x: float, y: float, image: np.ndarray, name: str) -> None:
    axes.imshow(image, extent=(x, x + 1.1, y - 0.55, y + 0.55))
    axes.text(x + 0.55, y + 0.65, name, ha="center", parse_math=True)


@styled
def architectures(sample: Sample) -> Figure:
    """`sample` is the one that `pictures.futures` draws."""
    imagined = dict(zip(sample["models"], sample["futures"][:, 0], strict=True))
    panels = {
        "scene_linear": ("(a) Future scene regression, linear action", "256", "64"),
        "scene_conv": ("(b) Future scene regression, convolutional action", "16×16×32", "16×16×16"),
        "state_conv": ("(c) Future state regression, convolutional action", "16×16×32", "16×16×16"),
    }
    figure, rows = plt.subplots(3, figsize=(PAGE, 4.6))
    for axes, (model, (title, state, action)) in zip(rows, panels.items(), strict=True):
        _frame(axes, 0, _TOP, sample["frame"], "$I_t$")
        axes.text(1, _LOW, "$a_t$", ha="right", va="center", parse_math=True)
        _network(axes, 1.5, _TOP, "Enc", BLUE, (0.5, 0.25))
        _network(axes, 1.5, _LOW, "Act", ORANGE, (0.15, 0.3))
        _tensor(axes, 2.95, _TOP, state, BLUE)
        _tensor(axes, 2.95, _LOW, action, ORANGE)
        axes.plot([3.8, 4.2, 4.2, 3.8], [_LOW, _LOW, _TOP, _TOP], color="0.25", lw=0.7)
        axes.text(4.3, _LOW, "concatenate", fontsize=6)
        _network(axes, 4.6, _TOP, "R", GREEN, (0.3, 0.3))
        if model == "state_conv":
            _tensor(axes, 6.05, _TOP, state, GREEN)
            axes.text(6.4, 0.65, r"$\hat{s}_{t+1}$", ha="center", parse_math=True)
            x, losses = 7.2, "reconstruction through Dec,\nL1 to the next state, and value"
        else:
            _network(axes, 6, _TOP, "Dec", SKY, (0.25, 0.5))
            _frame(axes, 7.4, _TOP, imagined[model], r"$\hat{I}_{t+1}$")
            x, losses = 8.9, "L1 to the next frame, and value"
        _network(axes, x, _TOP, "Value", PINK, (0.45, 0.2))
        axes.text(x + 1.45, _TOP, "$V$", va="center", parse_math=True)
        axes.text(x + 0.5, 0.55, "↑\ntarget's name", ha="center", va="center", fontsize=6)
        axes.text(13, _LOW - 0.4, f"Losses: {losses}", ha="right", fontsize=6, color="0.3")
        axes.set(xlim=(-0.1, 13), ylim=(-0.45, 2.25), aspect="equal")
        axes.set_title(title, loc="left")
        axes.set_axis_off()
    return figure
