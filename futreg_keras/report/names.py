"""What each model and protocol is called in a table or a figure, and a model's colour."""

import zlib
from collections.abc import Iterable

# Okabe and Ito's palette, then some of Paul Tol's: both are safe for colour-blind readers.
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"
SKY, PINK, GREY = "#56b4e9", "#cc79a7", "#777777"
_INDIGO, _WINE, _OLIVE = "#332288", "#882255", "#999933"
_SPARE = ("#aa4499", "#44aa99", "#117733", "#cc6677", "#661100", "#6699cc")

# In the order of the tables' rows. A regressor has the colour of the policy that is built on it.
MODELS = {
    "autoencoder": ("Autoencoder", GREY),
    "cloning": ("Behavioural cloning", PINK),
    "cloning_labels": ("Cloning, cost labels", _WINE),
    "q": ("CNN Q function", ORANGE),
    "q_equal_labels": ("Q, equal labels", ORANGE),
    "q_own_network": ("Q, its own network", ORANGE),
    "value": ("Value of real frames", GREY),
    "scene_linear": ("Future scene, linear", SKY),
    "scene_conv": ("Future scene, conv", BLUE),
    "scene_conv_guarded": ("Future scene, guarded", BLUE),
    "scene_conv_joint": ("Future scene, joint", BLUE),
    "state_conv": ("Future state, conv", GREEN),
    # Only records of earlier releases have these two.
    "cloning_plus": ("Cloning, same trunk", _INDIGO),
    "q_plus": ("Q, same trunk", _OLIVE),
    "geometric": ("Navigator", RED),
    "ablation_full": ("All rules", RED),
    "ablation_no_guard": ("No guard", RED),
    "ablation_no_compass": ("No compass", RED),
    "ablation_no_foot": ("No ranging by the floor", RED),
    "ablation_no_sweep": ("No opening sweep", RED),
    "linear_regressor": ("Linear regressor", SKY),
    "conv_regressor": ("Conv regressor", BLUE),
    "state_regressor": ("State regressor", GREEN),
}
_CONTROLS = {
    "scene_conv_wrong_name": "Scene, wrong name",
    "constant": "Constant action",
    "steady_expert": "Expert, no wander",
    "straight": "Always straight",
    "random": "Random",
    "expert": "Scripted expert",
    "copy": "Copy the frame",
    "rotate": "Rotate the frame",
}
MODELS |= {key: (name, GREY) for key, name in _CONTROLS.items()}
PROTOCOLS = {"paper": "Paper's task", "self_stop": "Own stop"} | {
    key: key.replace("_", " ").capitalize()
    for key in ("search", "clutter", "new_room", "open", "blocked", "hidden", "absent")
}


def label(model: str) -> str:
    """Our name for one of our models. Any other keeps its own."""
    return MODELS[model][0] if model in MODELS else str(model)


def colour(model: str) -> str:
    """The same in every figure, whichever models stand beside it."""
    spare = _SPARE[zlib.crc32(str(model).encode()) % len(_SPARE)]
    return MODELS[model][1] if model in MODELS else spare


def in_order(keys: Iterable[str], known: Iterable[str] = MODELS) -> list[str]:
    """Each key once: the known ones in their usual order, the others as they came, and controls."""
    present = dict.fromkeys(keys)
    ordered = dict.fromkeys(key for key in (*known, *present) if key in present)
    return sorted(ordered, key=lambda key: key in _CONTROLS)
