"""The inputs in ../shared/inputs. Each must be read rightly where it has a right reading."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from test_lenses import direction_errors

from futreg_keras.data.dataset import read_dataset
from futreg_keras.data.readers import read_run

INPUTS = Path(__file__).resolve().parents[3] / "shared" / "inputs"


@pytest.mark.parametrize(
    "file", sorted(INPUTS.glob("*/expected.json")), ids=lambda f: f.parent.name
)
def test_the_right_answer(file):
    case = json.loads(file.read_text())
    path, right = file.parent / case["path"], case.get("read")
    if not right:
        with pytest.raises(ValueError) as error:
            read_run(path, **case["options"])
        assert re.search(case["words"], str(error.value).replace(str(path), ""))
    elif case["call"] == "read_dataset":
        data = read_dataset(path, None, **case["options"])
        groups = {"exploration": data.exploration, **data.expert}
        assert {name: list(map(len, runs)) for name, runs in groups.items()} == right["runs"]
    else:
        run = read_run(path, **case["options"])
        assert (len(run), len(run.segments())) == (right["frames"], right.get("segments", 1))
        np.testing.assert_allclose(run.poses, right["poses"], atol=0.01)
        np.testing.assert_allclose(run.times, right.get("times", run.times))
        if pixel := right.get("pixel"):
            found = run.frames[pixel["frame"], pixel["row"], pixel["column"]].astype(int)
            np.testing.assert_allclose(found, pixel["rgb"], atol=6)
        if "spots" in case:
            is_noted = "words" in case and re.search(case["words"], " ".join(run.notes))
            camera = (case["unknown"] if is_noted else {}) | run.camera
            assert camera["camera_height"] == pytest.approx(case["camera_height"], abs=0.01)
            spots = {tuple(s["rgb"]): (s["bearing"], s["elevation"]) for s in case["spots"]}
            assert max(direction_errors(frame, camera, spots) for frame in run.frames) < 1
