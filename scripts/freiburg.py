"""Score the models on a real robot's recording: Cyrill Stachniss's tour of a Freiburg building.

Rows 0-1399 train, as exploration and cut into demonstrations of one target, "tour"; rows 1405 on
are held out. The data set is laid out in the workspace, where FUTREG_DATA can point at it too.
Only numbers are written to figures/.
"""

import argparse
import dataclasses
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

import futreg_keras as fk
from futreg_keras.data.pairs import Pairs
from futreg_keras.poses import relative
from futreg_keras.profiles import PAPER
from futreg_keras.report import tables
from futreg_keras.study import evaluation
from futreg_keras.study.library import PAPER_MODELS

FIELD_OF_VIEW = 41.8  # of the central square of a 4:3 frame that is 54 degrees wide
DEMONSTRATION_FRAMES = 25  # about 3 m, like a simulated one
# A quarter of the usual training for the policies, since these demonstrations are few.
PROFILE = dataclasses.replace(PAPER, decision_updates=800, imagined_updates=800)


def lay_out(recording, folder, train, held_out):
    """Write each run as a poses.csv that points into the recording, which is only read."""
    rows = pd.read_csv(recording / "poses.csv")
    rows["image"] = [str(recording.resolve() / image) for image in rows.image]
    for root, part in (folder, rows[train]), (folder / "held_out", rows[held_out]):
        runs = {"exploration/all": part}
        for start in range(0, len(part) - DEMONSTRATION_FRAMES + 1, DEMONSTRATION_FRAMES):
            runs[f"expert/tour/{start:04}"] = part[start : start + DEMONSTRATION_FRAMES]
        for name, run in runs.items():
            (root / name).mkdir(parents=True, exist_ok=True)
            run.to_csv(root / name / "poses.csv", index=False)
    return folder


def two_frames_ahead(run, rows):
    return Pairs(run.frames, rows, rows + 2, relative(run.poses[rows], run.poses[rows + 2]))


def in_new_places(poses, known):
    """No training frame lies within both 0.5 m and 20 degrees."""
    x, y, turn = np.moveaxis(relative(poses[:, None], known), -1, 0)
    return ~((np.hypot(x, y) < 0.5) & (abs(turn) < np.radians(20))).any(1)


def rotate(inputs):
    """A control with no learning: turn the frame by the action."""
    side = inputs["frame"].shape[1]
    focal, middle = side / 2 / np.tan(np.radians(FIELD_OF_VIEW) / 2), (side - 1) / 2
    camera = np.array([[focal, 0, middle], [0, focal, middle], [0, 0, 1]])
    turned = []
    for frame, (_, _, turn) in zip(inputs["frame"], inputs["action"], strict=True):
        move = camera @ cv2.Rodrigues(np.array([0.0, turn, 0.0]))[0] @ np.linalg.inv(camera)
        turned.append(
            cv2.warpPerspective(frame, move, (side, side), borderMode=cv2.BORDER_REPLICATE)
        )
    return np.array(turned)


def prediction_scores(study):
    run = study.held_out.exploration[0]
    rows = np.arange(len(run) - 2)
    new = in_new_places(run.poses[rows], study.dataset.split()[0].exploration[0].poses)
    regressors = {
        f"{kind}_regressor": study.regressor(kind) for kind in ("linear", "conv", "state")
    }
    parts = []
    for places, chosen in ("all", rows), ("new", rows[new]):
        pairs = two_frames_ahead(run, chosen)
        scores = evaluation.prediction_scores(regressors, pairs)
        scores.loc[len(scores)] = {"model": "rotate", "actions": "true"} | evaluation.image_scores(
            rotate, pairs
        )
        parts.append(scores.assign(places=places, pairs=len(pairs)))
    return pd.concat(parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="the folder with poses.csv and frames/")
    folder = fk.runtime.workspace() / "freiburg"
    data = lay_out(parser.parse_args().recording, folder, slice(1400), slice(1405, None))
    study = fk.Study(PROFILE, data, use_saved=False)
    scores = prediction_scores(study)
    policies = {name: study.policy(name) for name in PAPER_MODELS}
    errors = evaluation.action_errors(study, policies)
    figures = fk.runtime.published()
    scores.round(5).to_csv(figures / "freiburg_prediction_scores.csv", index=False)
    errors.round(5).to_csv(figures / "freiburg_action_errors.csv", index=False)
    for name, table in {
        "prediction": tables.prediction_table(scores[scores.places == "all"]),
        "new_places": tables.prediction_table(scores[scores.places == "new"]),
        "actions": tables.table1(errors, "real").iloc[:, :2],
    }.items():
        print(tables.save_table(table, figures, f"table_freiburg_{name}").to_string())


if __name__ == "__main__":
    main()
