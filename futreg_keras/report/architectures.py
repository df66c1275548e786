"""The paper's Figure 1 and the other models, as they are built here. `width` is in inches."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from futreg_keras.report.names import GREY, colour
from futreg_keras.report.pictures import Sample
from futreg_keras.report.style import PAGE, lines, styled

_STATE, _NOW, _NEXT, _ACTION, _TARGET = "{n}×{n}×32", "$I_t$", r"$\hat{I}_{t+1}$", "Act", "target"
_GAP, _LENGTH, _HEIGHT = 0.42, 11.1, 2.55  # in lengths of a block
_ENDS = dict.fromkeys(["Enc", "CNN", "Value"], (0.5, 0.3)) | {"Dec": (0.3, 0.5), "Act": (0.2, 0.2)}

# A stage is its name, the shape that it gives, and what else goes into it.
_ENCODE, _DECODE = [(_NOW, "", ""), ("Enc", _STATE, "")], [("Dec", "", ""), (_NEXT, "", "")]
_LINEAR = [("Dense", "128", ""), ("Concat,\ndense", "{n}×{n}×8", _ACTION)]
_CONV = [("Concat", "{n}×{n}×40", _ACTION)]
_REGRESS = [("R", _STATE, ""), (r"$\hat{s}_{t+1}$", "", "")]
_SEE, _VALUE = [(_NOW, "", ""), ("CNN", "128", _TARGET)], [("Value", "", _TARGET), ("$V$", "", "")]
# Each model's stages, and the shape that Act gives its action.
_MODELS = {
    "autoencoder": ([*_ENCODE, _DECODE[0], (r"$\hat{I}_t$", "", "")], ""),
    "linear_regressor": (_ENCODE + _LINEAR + _DECODE, "32"),
    "conv_regressor": (_ENCODE + _CONV + _DECODE, "{n}×{n}×8"),
    "state_regressor": (_ENCODE + _CONV + _REGRESS, "{n}×{n}×8"),
    "cloning": ([*_SEE, ("Dense", "3", ""), ("$a_t$", "", "")], ""),
    "q": ([*_SEE, ("Dense", "", _ACTION), ("$Q$", "", "")], "32"),
    "scene_linear": (_ENCODE + _LINEAR + _DECODE + _VALUE, "32"),
    "scene_conv": (_ENCODE + _CONV + _DECODE + _VALUE, "{n}×{n}×8"),
    "state_conv": (_ENCODE + _CONV + _REGRESS + _VALUE, "{n}×{n}×8"),
}


def _arrow(axes: Axes, start: Sequence[float], end: Sequence[float]) -> None:
    style = {"arrowstyle": "-|>", "color": "0.25", "lw": 0.7, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", tuple(end), tuple(start), arrowprops=style)


def _block(axes: Axes, x: float, y: float, name: str, tint: str) -> None:
    """One unit long. It narrows or widens as its data does."""
    left, right = _ENDS.get(name, (0.38, 0.38))
    corners = [(x, y - left), (x, y + left), (x + 1, y + right), (x + 1, y - right)]
    axes.add_patch(Polygon(corners, facecolor=to_rgba(tint, 0.25), edgecolor=tint))


def _panel(axes: Axes, model: str, sample: Sample | None, size: int) -> None:
    (stages, action), joins, frames = _MODELS[model], [], {}
    if sample is not None:
        if model in (models := list(sample["models"])):
            frames[_NEXT] = sample["futures"][models.index(model)][0]
        frames[_NOW], size = sample["frame"], len(sample["frame"])
    for number, (name, shape, joined) in enumerate(stages):
        x, y = number * (1 + _GAP), 0.0
        if name in frames:
            axes.imshow(frames[name], extent=(x, x + 1, -0.5, 0.5))
            y = 0.72
        elif name[0].isupper():
            _block(axes, x, 0, name, colour(model))
        axes.text(x + 0.5, y, name, ha="center", va="center", parse_math=True)
        if number:
            _arrow(axes, (x - _GAP, 0), (x, 0))
        axes.text(x + 1 + _GAP / 2, 0.56, shape.format(n=size // 4), ha="center", size="small")
        if joined == _ACTION:
            _arrow(axes, (x + 0.5, -1), (x + 0.5, -0.4))
            joins.append(x + 0.5)
        if action and name in ("Dec", "R"):  # These also get what they move.
            start = (0.15, 0.5) if name == "Dec" else (2 + _GAP - 0.3, 0.36)
            way = [start, (start[0], 1.05), (x + 0.5, 1.05), (x + 0.5, 0.6)]
            axes.plot(*zip(*way, strict=True), "--", color="0.25", lw=0.7)
            _arrow(axes, way[-1], (x + 0.5, 0.4))
        if joined == _TARGET:
            _arrow(axes, (x + 0.5, 0.68), (x + 0.5, 0.4))
            axes.text(x + 0.5, 0.72, _TARGET, ha="center", size="small")
    if action:
        x = 1 + _GAP
        axes.text(x - _GAP - 0.1, -1, "$a_t$", ha="right", va="center", parse_math=True)
        _arrow(axes, (x - _GAP, -1), (x, -1))
        _block(axes, x, -1, _ACTION, GREY)
        axes.text(x + 0.5, -1, _ACTION, ha="center", va="center")
        axes.plot([x + 1, joins[-1]], [-1, -1], color="0.25", lw=0.7)
        axes.text(x + 1.1, -1.1, action.format(n=size // 4), va="top", size="small")
    axes.set(xlim=(-0.05, _LENGTH), ylim=(-1.3, _HEIGHT - 1.3), aspect="equal")
    axes.set_axis_off()


@styled
def architecture(
    model: str, sample: Sample | None = None, size: int = 64, width: float = PAGE
) -> Figure:
    """One of our models alone, for frames of `size`, or with those of a `sample` of futures."""
    if model not in _MODELS:
        raise ValueError(f"`model` must be one of {list(_MODELS)}. Received: {model!r}")
    figure, axes = plt.subplots(figsize=(width, width * _HEIGHT / _LENGTH))
    _panel(axes, model, sample, size)
    return figure


@styled
def architectures(sample: Sample | None = None, width: float = PAGE) -> Figure:
    """The paper's Figure 1. `sample` is the one that `pictures.futures` draws."""
    figure, rows = plt.subplots(3, figsize=(width, 3 * (width * _HEIGHT / _LENGTH + lines(1.5))))
    titles = {
        "scene_linear": "(a) Future scene regression, linear action",
        "scene_conv": "(b) Future scene regression, convolutional action",
        "state_conv": "(c) Future state regression",
    }
    for axes, (model, title) in zip(rows, titles.items(), strict=True):
        _panel(axes, model, sample, 64)
        axes.set_title(title, loc="left")
    return figure
