"""Where the transforms put a camera, and which way they have it look."""

import numpy as np
import pytest
from test_bags import Bag
from test_camera_and_clock import OPTICAL, PICTURE

from futreg_keras.data.readers import read_run


def filming(frame="lens"):
    bag = Bag().camera(picture=lambda t: PICTURE)
    for _, _, image in bag.messages:
        image.header.frame_id = frame
    return bag


def on_tf(bag):
    """Its fixed links go on /tf, again and again, as ROS 1's static publisher sends them."""
    links = [message for _, topic, message in bag.messages if topic == "/tf_static"]
    bag.messages = [entry for entry in bag.messages if entry[1] != "/tf_static"]
    bag.messages += [(t, "/tf", link) for t in range(5) for link in links]
    return bag


def raised(bag, height):
    for t, topic, message in bag.messages:
        if topic == "/odom":
            message.pose.pose.position.z = height(t)
    return bag


def test_the_height_is_from_the_floor_wherever_the_bag_says_so(tmp_path):
    bags = [
        on_tf(filming().poses().mount("base_link", "base_footprint", (0, 0, -0.06))),
        raised(filming().poses(), lambda t: 0.06),
        raised(filming().poses().mount("base_footprint", "base_link", (0, 0, 0.06)), lambda t: 0.3),
    ]
    for bag in bags:
        bag.mount("base_link", "lens", (0, 0, 0.13))
    for index, bag in enumerate([*bags, on_tf(bags[-1].between(0, 99))]):
        run = read_run(bag.save(tmp_path / f"{index}.mcap"))
        assert run.camera["camera_height"] == pytest.approx(0.19) and not run.notes


@pytest.mark.parametrize("height", [lambda t: 0, lambda t: 3.2, lambda t: 0.02 * t])
def test_otherwise_it_is_not_known(tmp_path, height):
    bag = raised(filming().poses().mount("base_link", "lens", (0.1, 0, 0.2)), height)
    run = read_run(bag.write(tmp_path))
    assert "camera_height" not in run.camera and run.camera["camera_ahead"] == 0.1
    assert "0.200 m above base_link" in run.notes[0]


def test_a_camera_that_moves_on_the_robot_has_no_place(tmp_path):
    bag = filming().poses().mount("base_footprint", "mast", (0, 0, 0.2))
    bag.poses("/tf", "tf", parent="mast", child="lens", pose=lambda t: (0, 0, t / 50))
    assert read_run(bag.write(tmp_path)).camera == {"aspect": 1.5}


@pytest.mark.parametrize("frame", ["camera", "camera_optical_frame"])
@pytest.mark.parametrize("axes", [OPTICAL, (0, 0, 0)])
@pytest.mark.parametrize("pitch", [-20, 0, 20, 50, 70])
def test_an_upright_camera_is_upright_whatever_its_frames_name(tmp_path, frame, axes, pitch):
    bag = filming(frame).poses().mount("base_footprint", "body", (0, 0, 0.2), (0, pitch, 0))
    run = read_run(bag.mount("body", frame, (0, 0, 0), axes).write(tmp_path))
    assert run.camera["camera_pitch"] == pytest.approx(pitch, abs=1e-4)
    np.testing.assert_array_equal(run.frames[0], PICTURE)


@pytest.mark.parametrize(
    "frame, axes", [("camera", OPTICAL), ("camera", (0, 0, 0)), ("camera_optical", OPTICAL)]
)
@pytest.mark.parametrize(
    "aim, cause",
    [
        ((0, 5, 180), "camera.*looks backwards"),
        ((0, 5, 90), "90 degrees to the left"),
        ((0, 20, -40), "40 degrees to the right"),
        ((0, 5, 10), "10 degrees askew.*camera_info"),
        ((20, 5, 0), "20 degrees askew"),
    ],
)
def test_a_camera_that_looks_elsewhere_is_refused(tmp_path, frame, axes, aim, cause):
    bag = filming(frame).poses().mount("base_footprint", "body", (0, 0, 0.2), aim)
    with pytest.raises(ValueError, match=cause):
        read_run(bag.mount("body", frame, (0, 0, 0), axes).write(tmp_path))
