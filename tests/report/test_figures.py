from types import SimpleNamespace

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from futreg_keras import runtime
from futreg_keras.report import architectures, charts, names, pictures
from futreg_keras.sim.protocols import draw_trial

NEW = r"_my $\model$"


def sample(name):
    with np.load(runtime.published() / f"{name}.npz") as arrays:
        return dict(arrays)


def words(figure):
    figure.draw_without_rendering()
    return {text.get_text() for text in figure.findobj(Text)}


def test_a_new_model_is_in_every_figure_in_one_colour(trials_from):
    futures, values = sample("futures"), sample("values")
    futures["models"], values["models"] = [NEW, *futures["models"][1:]], [NEW, "q", "cloning"]
    trials = trials_from({NEW: ["1100"], "q": ["1110"]})
    assert NEW in words(pictures.futures(futures))
    for figure in (
        pictures.values(values),
        charts.success_rates(trials),
        charts.success_rates(trials, ["paper", "search"]),
        charts.learning_curves({NEW: {"loss": [2, 1]}}),
    ):
        assert NEW in words(figure)
        assert names.colour(NEW) in {line.get_color() for a in figure.axes for line in a.lines}


def test_learning_curves_take_keras_histories_with_validation():
    history = SimpleNamespace(history={"loss": [3, 2], "val_loss": [4, 3.5], "mae": [9, 9]})
    table = pd.DataFrame({"updates": [100, 200], "loss": [1, 0.5], "val_loss": np.nan})
    ours, mine = charts.learning_curves({"mine": history, "q": table}).axes
    assert [line.get_xydata().tolist() for line in ours.lines] == [[[100, 1], [200, 0.5]]]
    assert [line.get_ydata().tolist() for line in mine.lines] == [[3, 2], [4, 3.5]]


def test_a_chart_keeps_robots_apart(trials_from):
    trials = pd.concat([trials_from({"a": ["11"]}), trials_from({"a": ["00"]}, robot="turtlebot3")])
    assert {"a, ideal", "a, turtlebot3"} <= words(charts.success_rates(trials))


def test_width_and_font_size_are_the_users(trials_from):
    trials = trials_from({"q": ["1110"]})
    chosen = charts.success_rates(trials, width=5, font_size=10)
    with mpl.rc_context({"font.size": 12}):
        from_settings = charts.success_rates(trials)
    assert chosen.get_figwidth() == 5
    for figure, size in (chosen, 10), (from_settings, 12):
        figure.draw_without_rendering()
        assert {text.get_size() for text in figure.findobj(Text) if text.get_text()} == {size}
    assert mpl.rcParams["font.size"] == mpl.rcParamsDefault["font.size"]


def test_value_plots_share_their_axes():
    plots = [axes for axes in pictures.values(sample("values")).axes if axes.lines]
    assert len(plots) == 9 and len({axes.get_ylim() for axes in plots}) == 1


def test_a_decision_shows_every_candidate_once_and_frames_the_best():
    step = {key: array[0] for key, array in sample("decisions").items()}
    _, *cells = pictures.decision(step).axes
    shown = [axes.images[0].get_array().tobytes() for axes in cells]
    assert sorted(shown) == sorted(future.tobytes() for future in step["futures"])
    (framed,) = [n for n, axes in enumerate(cells) if axes.spines["top"].get_visible()]
    assert shown[framed] == step["futures"][step["values"].argmax()].tobytes()


def test_an_architecture_alone_follows_the_frame_size():
    assert {"24×24×32", "24×24×40"} <= words(architectures.architecture("scene_conv", size=96))
    with pytest.raises(ValueError, match="autoencoder"):
        architectures.architecture("mine")


def test_a_path_is_never_drawn_on_another_trials_floor_plan():
    drive = sample("trajectory")
    assert "obstacle" in words(pictures.trajectory(drive))
    assert "obstacle" not in words(pictures.trajectory(drive | {"trial": drive["trial"] + 1}))


def test_floor_plans_in_a_world_from_a_folder(tmp_path):
    (tmp_path / "objects").mkdir()
    (tmp_path / "scene.xml").write_text("<mujoco/>")
    (tmp_path / "outline.csv").write_text("x,y\n10,0\n18,0\n18,3\n14,3\n14,6\n10,6\n")
    for name in "jug", "tin", "block":
        (tmp_path / "objects" / f"{name}.obj").write_text("v 0 0 0\nv 0.1 0 0\nv 0 0.1 0.3\n")
    place = {"robot": "turtlebot4", "world": tmp_path}
    settings = [("blocked", "jug"), ("absent", "tin")]
    failed = place | {
        "captions": [f"{protocol}: {target}" for protocol, target in settings],
        "settings": settings,
        "trials": np.zeros((2, 2), int),
        "paths": [draw_trial(*setting, 0, **place).start[None] for setting in settings],
        "frames": np.zeros((2, 2, 120, 160, 3), np.uint8),
    }
    figure = pictures.failures(failed)
    assert {"Blocked\njug", "Absent\ntin", "obstacle", "1 m"} <= words(figure)
    for axes, targets in zip(figure.axes, (1, 0), strict=False):
        assert axes.dataLim.intervalx == pytest.approx((10, 18), abs=0.2)
        assert [line.get_label() for line in axes.lines].count("target") == targets
