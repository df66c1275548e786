"""Cameras that film coloured spots in known directions. The optics here owe nothing to OpenCV."""

import numpy as np
import pytest
import yaml
from PIL import Image
from scipy.spatial.transform import Rotation
from test_bags import POSE_TIMES, START, Bag, truth

from futreg_keras.data.dataset import Dataset, cached_dataset, read_dataset
from futreg_keras.data.lens import straighten
from futreg_keras.data.readers import read_run, write_run
from futreg_keras.data.run import Run

# By colour: the bearing to the left and the elevation, in degrees.
SPOTS = {(220, 30, 30): (21, 3), (30, 200, 40): (-20, -21), (30, 50, 225): (2, -24)}
OPTICAL = Rotation.from_euler("xyz", (-90, 0, -90), degrees=True)
SIZE, TIMES = (320, 240), (0.5, 1.0, 1.5)
BARREL = dict(focal=(220, 220), terms=(-0.35, 0.11, 0.004, -0.003, 0))
LENSES = {
    "barrel": BARREL,
    "folding": dict(focal=(200, 200), terms=(-0.3, 0, 0, 0, 0)),
    "pincushion": dict(terms=(0.3, 0, 0, 0, 0.1)),
    "rational": dict(model="rational_polynomial", terms=(0.6, 0.1, 0, 0, 0.01, 1, 0.2, 0.03)),
    "fisheye": dict(focal=(110, 110), model="equidistant", terms=(-0.01, 0.04, -0.03, 0.005, 0)),
    "plain fisheye": dict(focal=(150, 150), model="equidistant", terms=(0, 0, 0, 0)),
    "off centre": dict(centre=(190, 104)),
    "unequal": dict(focal=(200, 240)),
}


def direction_errors(frame, camera, spots=SPOTS):
    """The worst spot's degrees from its true direction, by the centred pinhole of `camera`."""
    height, width, _ = frame.shape
    focal = width / 2 / np.tan(np.radians(camera["field_of_view"]) / 2)
    axes, errors = Rotation.from_euler("y", camera["camera_pitch"], degrees=True) * OPTICAL, []
    for colour, direction in spots.items():
        row, column = np.argwhere(np.abs(frame - np.array(colour)).max(-1) < 50).mean(0) + 0.5
        ray = axes.apply([column - width / 2, row - height / 2, focal])
        errors.append(np.arccos(ray @ _unit(*direction) / np.linalg.norm(ray)))
    return np.degrees(np.max(errors))


def _unit(bearing, elevation):
    return Rotation.from_euler("ZY", (bearing, -elevation), degrees=True).apply([1, 0, 0])


class Webcam:
    def __init__(self, focal=(230, 230), centre=(159.5, 119.5), model="plumb_bob", terms=(0,) * 5):
        self.focal, self.centre, self.model, self.terms = focal, centre, model, terms
        self.k = np.array([[focal[0], 0, centre[0]], [0, focal[1], centre[1]], [0, 0, 1]], float)

    def picture(self, aim=(0, 10, 0)):
        """`aim` is its roll, pitch and yaw."""
        axes = Rotation.from_euler("xyz", aim, degrees=True) * OPTICAL
        pixels = np.full((*SIZE[::-1], 3), 128, np.uint8)
        rows, columns = np.indices(SIZE[::-1])
        for colour, direction in SPOTS.items():
            x, y, z = axes.inv().apply(_unit(*direction))
            column, row = self.k[:2] @ (*self._distort(x / z, y / z), 1)
            pixels[np.hypot(columns - column, rows - row) < 5] = colour
        return pixels

    def _distort(self, x, y):
        r = np.hypot(x, y)
        if self.model == "equidistant":
            scale = np.arctan(r) * np.polyval([*self.terms[3::-1], 1], np.arctan(r) ** 2) / r
            return x * scale, y * scale
        k1, k2, p1, p2, k3, k4, k5, k6 = (*self.terms, 0, 0, 0)[:8]
        scale = np.polyval([k3, k2, k1, 1], r**2) / np.polyval([k6, k5, k4, 1], r**2)
        return (
            x * scale + 2 * p1 * x * y + p2 * (r**2 + 2 * x**2),
            y * scale + 2 * p2 * x * y + p1 * (r**2 + 2 * y**2),
        )

    def bag(self, aim=(0, 10, 0), kind="mcap", topic="/image_raw", picture=None, **info):
        """`info` may give another `size`, a `window`, or the `rectified` camera."""
        bag = Bag(kind).poses(times=POSE_TIMES[:40])
        pixels = self.picture(aim) if picture is None else picture
        for t in TIMES:
            fields = *pixels.shape[:2], "rgb8", 0, 3 * pixels.shape[1], pixels.ravel()
            image = bag.new("sensor/Image", bag.header(START + t, "eye_optical"), *fields)
            bag.messages.append((t, topic, image))
        x, y, width, height = info.get("window", (0, 0, 0, 0))
        roi = bag.new("sensor/RegionOfInterest", x, y, height, width, False)
        p = np.c_[info.get("rectified", self).k, np.zeros(3)].ravel()
        fields = self.model, np.array(self.terms, float), self.k.ravel(), np.eye(3).ravel(), p
        size = info.get("size", SIZE)[::-1]
        message = bag.new("sensor/CameraInfo", bag.header(START), *size, *fields, 0, 0, roi)
        bag.messages.append((0, "/camera_info", message))
        bag.mount("eye", "eye_optical", (0, 0, 0), (-90, 0, -90))
        return bag.mount("base_footprint", "eye", (0.1, 0, 0.2), aim)

    def yaml(self):
        matrices = {"camera_matrix": self.k, "distortion_coefficients": self.terms}
        stated = {key: {"data": np.ravel(value).tolist()} for key, value in matrices.items()}
        stated |= {"image_width": SIZE[0], "image_height": SIZE[1], "distortion_model": self.model}
        return yaml.dump(stated, default_flow_style=None)

    def folder(self, folder):
        write_run(folder, Run(np.stack([self.picture()] * len(TIMES)), truth(np.array(TIMES))))
        return folder


def assert_true_to_life(run, pitch=10):
    assert run.camera.get("camera_pitch", pitch) == pytest.approx(pitch)
    assert direction_errors(run.frames[-1], run.camera | {"camera_pitch": pitch}) < 0.4


@pytest.mark.parametrize("size, kind", [(None, "bag"), ("whole", "mcap")])
@pytest.mark.parametrize("lens", LENSES)
def test_every_lens_becomes_a_centred_pinhole(tmp_path, lens, size, kind):
    assert_true_to_life(read_run(Webcam(**LENSES[lens]).bag(kind=kind).write(tmp_path), size=size))


@pytest.mark.parametrize("seed", range(12))
def test_any_lens_on_a_crooked_mount_and_a_drive_sees_the_same(tmp_path, seed):
    rng, turns = np.random.default_rng(seed), seed % 4
    terms = rng.uniform((-0.3, 0.05, -0.01, -0.01, 0), (0.1, 0.1, 0.01, 0.01, 0))
    webcam = Webcam(rng.uniform(140, 170, 2), rng.uniform((150, 112), (170, 128)), terms=terms)
    aim = (90 * turns + rng.uniform(-8, 8), 10, rng.uniform(-5, 5))
    path = webcam.bag(aim).save(tmp_path / "exploration/a.mcap")
    assert_true_to_life(run := read_run(path))
    (tmp_path / "robot.toml").write_text("live_frames_upright = true")
    live = np.rot90(webcam.picture(aim), -turns)
    lens = read_dataset(tmp_path, None).robot.lens
    np.testing.assert_array_equal(straighten(live, lens), run.frames[0])


@pytest.mark.parametrize("lens", ["barrel", "off centre", "fisheye"])
def test_the_view_is_the_widest_that_the_picture_fills(tmp_path, lens):
    framed = np.pad(
        np.zeros((236, 316, 3), np.uint8), [(2, 2), (2, 2), (0, 0)], constant_values=255
    )
    run = read_run(Webcam(**LENSES[lens]).bag(picture=framed).write(tmp_path))
    assert not run.frames[0, 4:-4, 4:-4].any()
    assert run.camera["field_of_view"] == 120 if lens == "fisheye" else run.frames[0].any()


def test_a_centred_pinholes_frames_are_left_alone(tmp_path):
    run = read_run(Webcam(centre=(160, 120)).bag().write(tmp_path))
    assert "lens" not in run.camera and run.camera["field_of_view"] == pytest.approx(69.65, 1e-4)
    np.testing.assert_array_equal(run.frames[0], Webcam(centre=(160, 120)).picture())


@pytest.mark.parametrize("topic", ["/image_rect", "/image_rect_color", "/left/rect/image"])
def test_a_rectified_topic_goes_by_p(tmp_path, topic):
    p = Webcam((193, 213), (164, 116))
    bag = Webcam(**BARREL).bag(topic=topic, picture=p.picture(), rectified=p)
    assert_true_to_life(read_run(bag.write(tmp_path)))


def test_a_scaled_picture_and_a_region_of_interest(tmp_path):
    webcam = Webcam(**BARREL)
    halved = np.asarray(Image.fromarray(webcam.picture()).reduce(2))
    assert_true_to_life(read_run(webcam.bag(picture=halved).save(tmp_path / "a.mcap")))
    bag = webcam.bag(picture=webcam.picture()[20:, 10:290], window=(10, 20, 280, 220))
    assert_true_to_life(read_run(bag.save(tmp_path / "b.mcap")))


@pytest.mark.parametrize(
    "centre, size",
    [((79.5, 59.5), SIZE), ((322, 238), SIZE), ((322, 238), (800, 600)), ((320, 180), (640, 360))],
)
def test_a_calibration_of_another_resolution_is_never_believed(tmp_path, centre, size):
    run = read_run(Webcam(centre=centre).bag(size=size).save(tmp_path / "a.mcap"))
    assert "field_of_view" not in run.camera and "resolution" in run.notes[0]
    path = Webcam(centre=centre, **BARREL).bag(size=size, picture=Webcam(**BARREL).picture())
    path = path.save(tmp_path / "b.mcap")
    with pytest.raises(ValueError, match="resolution.*distortion.*camera_info.yaml"):
        read_run(path)
    (tmp_path / "right.yaml").write_text(Webcam(**BARREL).yaml())
    assert_true_to_life(read_run(path, camera_info=tmp_path / "right.yaml"))


@pytest.mark.parametrize(
    "lens, cause",
    [({"model": "omni", "terms": (0.9, 0.1)}, "'omni'.*not known"), ({"terms": (np.nan,)}, "NaN")],
)
def test_a_calibration_that_cannot_be_used_is_refused(tmp_path, lens, cause):
    with pytest.raises(ValueError, match=cause):
        read_run(Webcam(**lens).bag(picture=Webcam().picture()).write(tmp_path))


@pytest.mark.parametrize(
    "name, encoding",
    [("camera_info.yaml", "utf-8"), ("ost.yaml", "utf-8-sig"), ("OST.yml", "utf-16")],
)
def test_a_folder_of_images_or_of_a_bag_brings_its_calibration(tmp_path, name, encoding):
    webcam = Webcam(**BARREL)
    text = webcam.yaml().replace("0.004", "4e-3")
    (webcam.folder(tmp_path / "a") / name).write_text(text, encoding, newline="\r\n")
    (Webcam().bag(picture=webcam.picture()).write(tmp_path) / name).write_text(text, encoding)
    for folder in "a", "run":
        assert_true_to_life(read_run(tmp_path / folder))


@pytest.mark.parametrize(
    "old, new", [("camera_matrix", "K"), ("220.0, 0.0", "220,0; 0,0"), ("]", ""), ("320", "0")]
)
def test_a_damaged_calibration_file_is_named(tmp_path, old, new):
    text = Webcam(**BARREL).yaml().replace(old, new)
    (Webcam().folder(tmp_path / "a") / "camera_info.yaml").write_text(text)
    with pytest.raises(ValueError, match="camera_info.yaml is not as ROS's camera calibrator"):
        read_run(tmp_path / "a")


def test_a_data_set_has_one_lens_and_keeps_it(tmp_path, monkeypatch):
    monkeypatch.setenv("FUTREG_WORKSPACE", str(tmp_path / "workspace"))
    webcam, data = Webcam(**BARREL), tmp_path / "data"
    webcam.bag().save(data / "exploration/a.mcap")
    webcam.folder(data / "expert/mug/b")
    with pytest.raises(ValueError, match="a.mcap and .*b have different lenses"):
        cached_dataset(data, "whole")
    (data / "camera_info.yaml").write_text(webcam.yaml())
    (data / "robot.toml").write_text("field_of_view = 86")  # The lens's, but not the frames'.
    dataset = cached_dataset(data, "whole")
    assert_true_to_life(run := dataset.expert["mug"][0])
    assert dataset.robot.field_of_view == run.camera["field_of_view"] != 86
    dataset.save(tmp_path / "saved.npz")
    assert Dataset.load(tmp_path / "saved.npz").robot == dataset.robot
