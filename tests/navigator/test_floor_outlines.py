"""The model-labelled floor outlines, which need no recording until their frames are read."""

from collections import Counter
from pathlib import Path

import numpy as np

from scripts.floor_outlines import OUTLINES, labelled_frames, mask


def test_only_the_tuning_frames_may_be_trained_on():
    for frame in OUTLINES["frames"]:
        rows = OUTLINES["sources"][frame["source"]]["training"].get(frame["run"], [0])
        assert (frame["index"] in range(*rows)) == frame.get("tuning", False)
        assert int(Path(frame["image"]).stem) == frame["index"]


def test_sixty_different_frames_are_scored_and_none_has_floor_in_its_top_third():
    scored = list(labelled_frames(Path("recordings")))
    assert Counter(one.source for one in scored) == {"sacson": 40, "freiburg": 20}
    assert len({(one.folder, one.frame) for one in scored}) == 60
    assert all(one.mask.shape == (120, 160) and one.mask[:40].max() == 0 for one in scored)


def test_a_mask_has_the_pixels_inside_its_polygons():
    def box(left, top, right, bottom):
        return [[left, top, right, top, right, bottom, left, bottom]]

    right = np.zeros((120, 160))
    right[100:, :50], right[90:110, 20:40], right[95:105, 30:33], right[:, :2] = 1, -1, 0, -1
    polygons = dict(ignored=box(20, 90, 40, 110), not_floor=box(30, 95, 33, 105))
    drawn = mask(dict(source="freiburg", floor=box(0, 100, 50, 120), **polygons))
    np.testing.assert_array_equal(drawn, right)
