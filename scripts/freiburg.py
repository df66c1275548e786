"""Score the models on a real robot's recording: Cyrill Stachniss's tour of a Freiburg building.

Rows 0-1399 train, as exploration and cut into demonstrations of one target, "tour"; rows 1405 on
are held out. The data set is laid out in the workspace, where FUTREG_DATA can point at it too.
Only numbers are written to figures/.
"""

import argparse
import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

import futreg_keras as fk
from futreg_keras.data.pairs import Pairs
from futreg_keras.layers import GroundCamera
from futreg_keras.poses import relative
from futreg_keras.profiles import PROFILES
from futreg_keras.report import tables
from futreg_keras.study import evaluation
from futreg_keras.study.library import LEARNED

FIELD_OF_VIEW = 41.8  # of the central square of a 4:3 frame that is 54 degrees wide
DEMONSTRATION_FRAMES = 25  # about 3 m, like a simulated one
# For the prediction scores. Table 1 is from the `quick` profile, as the notebooks make it.
TRAINING = {"autoencoder_updates": 600, "regressor_updates": 1000, "geometric_updates": 1000}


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
    flat, turn = np.zeros_like(inputs["frame"][..., :1]), inputs["action"] * np.float32([0, 0, 1])
    return GroundCamera(FIELD_OF_VIEW, 0)(inputs["frame"], flat, turn, operation="forward").numpy()[
        ..., :3
    ]


def prediction_scores(study, kinds):
    run = study.held_out.exploration[0]
    rows = np.arange(len(run) - 2)
    new = in_new_places(run.poses[rows], study.dataset.split()[0].exploration[0].poses)
    regressors = {f"{kind}_regressor": study.regressor(kind) for kind in kinds}
    print("Learned camera:", regressors["geometric_regressor"].get_layer("camera").calibration())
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
    parser.add_argument(
        "--validate",
        type=int,
        metavar="UPDATES",
        help="score the geometric regressor on rows 1200-1399 instead, and publish nothing",
    )
    options = parser.parse_args()
    folder, profile = fk.runtime.workspace() / "freiburg", PROFILES["quick"]
    if options.validate:
        data = lay_out(
            options.recording,
            folder.with_name("freiburg-validation"),
            slice(1195),
            slice(1200, 1400),
        )
        profile = dataclasses.replace(profile, geometric_updates=options.validate)
        study = fk.Study(profile, data, use_saved=False)
        print(prediction_scores(study, ["geometric"]).to_string())
        return

    data = lay_out(options.recording, folder, slice(1400), slice(1405, None))
    longer = fk.Study(dataclasses.replace(profile, **TRAINING), data, use_saved=False)
    scores = prediction_scores(longer, ["linear", "conv", "state", "geometric"])
    study = fk.Study(profile, data, use_saved=False)
    policies = {name: study.policy(name) for name in LEARNED}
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
