"""One look for every figure: column widths, a colour-blind safe palette, embedded fonts."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import matplotlib as mpl
from matplotlib.figure import Figure

from futreg_keras.data.files import write_file

COLUMN, PAGE = 3.25, 6.875  # inches, in a two-column paper

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, RED, SKY, PINK = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#56b4e9",
    "#cc79a7",
)
GREY = "#777777"

NAMES = {
    "cloning": "Behavioural cloning",
    "cloning_labels": "Cloning, pose-made labels",
    "q": "CNN Q function",
    "scene_linear": "Future scene, linear action",
    "scene_conv": "Future scene, conv action",
    "state_conv": "Future state, conv action",
    "cloning_plus": "Cloning + augmentation, memory",
    "q_plus": "Q + augmentation, memory",
    "geometric": "Geometric",
    "scene_conv_wrong_name": "Future scene, conv, wrong name",
    "constant": "Constant (median) action",
    "straight": "Always straight",
    "random": "Random",
    "expert": "Scripted expert",
    "ablation_full": "All ingredients",
    "ablation_one_step": "Plans one step ahead, not four",
    "ablation_no_planning": "No planning",
    "ablation_no_dreams": "No dreamed practice",
    "ablation_no_regressor": "No future regressor",
    "ablation_no_augmentation": "No augmentation",
    "ablation_no_memory": "No memory",
    "copy": "Copy the frame",
    "rotate": "Rotate it by the action",
    "linear_regressor": "Linear action",
    "conv_regressor": "Conv action",
    "state_regressor": "Future state, decoded",
    "geometric_regressor": "Geometric",
}

_SETTINGS: Any = {
    "axes.prop_cycle": mpl.cycler(color=[BLUE, ORANGE, GREEN, RED, SKY, PINK]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 8,
    "figure.constrained_layout.use": True,
    "figure.dpi": 130,
    "font.size": 7,
    "image.interpolation": "nearest",
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a target may be called "$5 box"
}


Draw = TypeVar("Draw", bound=Callable[..., Figure])


def styled(draw: Draw) -> Draw:
    """Draw in our style, and leave the user's own settings alone."""
    return mpl.rc_context(_SETTINGS)(draw)


def label(key: str) -> str:
    return NAMES.get(key, key)


def save_figure(figure: Figure, folder: Path, name: str) -> None:
    """Write a vector PDF with embedded TrueType fonts, and a PNG at 300 dpi."""
    with mpl.rc_context(_SETTINGS):
        for kind, metadata in ("pdf", {"CreationDate": None}), ("png", {}):
            file = io.BytesIO()
            figure.savefig(file, format=kind, dpi=300, metadata=metadata)
            write_file(folder / f"{name}.{kind}", file.getvalue())
