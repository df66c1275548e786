"""The policy beyond the paper: find the target, remember it, steer round things, and stop."""

import keras
from keras import layers, ops

from futreg_keras.data.labels import CANDIDATES, REACH
from futreg_keras.layers.action import Candidates
from futreg_keras.layers.memory import HEADER, Navigate, Remember
from futreg_keras.layers.planner import Plan
from futreg_keras.layers.sightings import Sightings
from futreg_keras.models.blocks import centre, conv, frame_input, target_input
from futreg_keras.models.geometric import obstacle_model
from futreg_keras.models.scorers import action_head, closeness

_REMEMBERED_FRAMES = 5


def navigator(targets: int, clone: bool = False) -> keras.Model:
    """The model to train: a finder of targets, and a driver that heads for a given goal.

    The driver values the candidates or, with `clone`, regresses the expert's action.
    """
    frame = frame_input()
    features = conv(48, 3, 2)(conv(32, 4, 2)(centre(frame)))
    features = features + conv(48)(features)
    features = features + conv(48)(features)
    finder = keras.Model(frame, [features, Sightings(targets)(features)], name="finder")

    view, goal = keras.Input(features.shape[1:]), keras.Input((2,), name="goal")
    around = layers.Flatten()(conv(16, 3, 2)(conv(16, 3, 2)(view)))
    heading = layers.Dense(64, "relu")(ops.append(goal / 2, 2 * ops.normalize(goal), -1))
    hidden = layers.Concatenate()([layers.Dense(48, "relu")(around), heading])
    hidden = layers.Dense(128, "relu")(layers.Dense(128, "relu")(hidden))
    choice = action_head(hidden) if clone else layers.Dense(len(CANDIDATES))(hidden)
    driver = keras.Model([view, goal], choice, name="driver")

    frame, goal = frame_input(), keras.Input((2,), name="goal")
    features, sightings = finder(frame)
    outputs = {"sightings": sightings, "action" if clone else "values": driver([features, goal])}
    return keras.Model({"frame": frame, "goal": goal}, outputs, name="navigator")


def navigator_network(
    trained: keras.Model,
    regressor: keras.Model | None = None,
    plan_steps: int = 4,
    remember: bool = True,
    trust: float = 0.05,
) -> keras.Model:
    """The policy network. Given a geometric `regressor`, it also plans on the depth that it sees.

    A candidate's value is its best plan's, in metres, plus `trust` times the driver's log
    probability. Without `remember`, each frame is met with an empty memory.
    """
    frame, target = frame_input(), target_input()
    obstacles, size = None, HEADER
    if regressor is not None:
        obstacles = obstacle_model(regressor)(frame)
        size += 2 * obstacles.shape[1] * _REMEMBERED_FRAMES
    memory = keras.Input((size,), name="memory")
    candidates = Candidates(CANDIDATES.tolist(), name="candidates")(memory)

    features, sightings = trained.get_layer("finder")(frame)
    known = Remember()(memory if remember else 0 * memory, sightings, target, obstacles)
    choice = trained.get_layer("driver")([features, known[:, :2]])
    values = (
        closeness(choice, candidates) if "action" in trained.output else ops.log_softmax(choice)
    )
    if regressor is not None:
        values = trust * values + Plan(CANDIDATES.tolist(), plan_steps)(known)
    action, known = Navigate(REACH)(known, values, candidates)
    inputs = {"frame": frame, "target": target, "memory": memory}
    return keras.Model(inputs, {"action": action, "memory": known, "values": values}, name="policy")
