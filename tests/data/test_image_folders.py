"""The three formats that are a folder of images and one file of poses."""

import os
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from test_ros_images import decode_compressed

from futreg_keras.data.images import crop_resize, resize
from futreg_keras.data.readers import frames, read_run, write_run
from futreg_keras.data.run import Run
from futreg_keras.poses import wrap

COUNT = 12
FRAMES = np.random.default_rng(0).integers(0, 256, (COUNT, 6, 8, 3), np.uint8)
TIMES = 100 + np.arange(COUNT) / 8
TURN = 2.75 + np.arange(COUNT) / 16  # Crosses pi.
POSES = np.c_[np.sin(TURN), -np.cos(TURN), wrap(TURN)].round(6)
RUN = Run(FRAMES, POSES, TIMES)
HEADER = "image,x,y,yaw,t"
ROWS = [f"img/{i}.png,{x},{y},{yaw},{TIMES[i]}" for i, (x, y, yaw) in enumerate(POSES)]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"


def save_images(folder, pattern="{}.png"):
    folder.mkdir(exist_ok=True)
    for index, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(folder / pattern.format(index))


def read_csv(folder, text):
    save_images(folder / "img")
    (folder / "poses.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_run(folder)


def assert_right(run):
    np.testing.assert_array_equal(run.frames, FRAMES)
    np.testing.assert_allclose(run.poses, POSES, atol=1e-6)
    assert run.segments() == [slice(0, COUNT)]


SAVED_AS = {
    "clean": CLEAN,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace(",png", ".png"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "case and units": CLEAN.replace(HEADER, "Image, X (m), Y [m], YAW (rad), t (s)"),
    "extra columns": "".join(f'{i},{row},"a, b"\n' for i, row in enumerate([HEADER, *ROWS])),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "title in Windows-1252": f"Fahrt durchs Büro, März\n\n{CLEAN}".encode("cp1252"),
    "comments": f"# {CLEAN}# the end\n",
    "Windows paths": CLEAN.replace("img/", ".\\img\\"),
    "another machine's paths": CLEAN.replace("img/", "C:\\runs\\one\\img\\"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "a minus among letters": f"Fahrt ins Büro\n{CLEAN}".replace("-", "\N{MINUS SIGN}"),
    **{name: CLEAN.replace(",t\n", f",{name}\n") for name in ("Time", "timestamp", "%time", "t_s")},
    "sorted as text": "\n".join([HEADER, *sorted(ROWS)]),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_poses_csv_as_people_save_it(tmp_path, form):
    run = read_csv(tmp_path, SAVED_AS[form])
    assert_right(run)
    np.testing.assert_array_equal(run.times, TIMES)
    assert not run.dropped


def test_units_in_the_header_are_converted(tmp_path):
    rows = [f"img/{i}.png,{x},{y},{a}" for i, (x, y, a) in enumerate(POSES * [100, 1000, 57.29578])]
    assert_right(read_csv(tmp_path, "\n".join(["image,x (cm),y (mm),yaw (deg)", *rows])))
    with pytest.raises(ValueError, match="metres"):
        read_csv(tmp_path, "\n".join(["image,x,y,yaw", *rows]))
    with pytest.raises(ValueError, match="degrees"):
        read_csv(tmp_path, "\n".join(["image,x (cm),y (mm),yaw", *rows]))


@pytest.mark.parametrize("time", ["1,700,000.25", "1.700.000,25", "1\xa0700\xa0000,25"])
def test_grouped_digits_with_a_decimal_mark_are_unambiguous(tmp_path, time):
    assert read_csv(tmp_path, f"image;x;y;yaw;t\nimg/0.png;0;0;0;{time}").times == [1700000.25]


@pytest.mark.parametrize(
    "time",
    ["1714557600.25", "1714557600250", "1714557600250000000", "2024-05-01T12:00:00.25+02:00"],
)
def test_a_date_gives_its_unit_away(tmp_path, time):
    run = read_csv(tmp_path, f"image,x,y,yaw,timestamp\nimg/0.png,0,0,0,{time}")
    assert run.times == pytest.approx([1714557600.25], abs=1e-5)


def test_seconds_and_nanoseconds_in_two_columns(tmp_path):
    assert (
        read_csv(tmp_path, "sec,nanosec,image,x,y,yaw\n7,250000000,img/0.png,0,0,0").times == 7.25
    )


def test_milliseconds_with_no_unit_are_refused(tmp_path):
    with pytest.raises(ValueError, match="not in seconds"):
        read_csv(tmp_path, "\n".join([HEADER, *(f"{row}e3" for row in ROWS)]))


def test_a_column_that_may_hold_the_times_is_noted(tmp_path):
    run = read_csv(tmp_path, CLEAN.replace(",t\n", ",capture_time\n"))
    assert run.times is None and "capture_time was not used" in run.notes[0]


@pytest.mark.parametrize("orientation, turns", [(3, 2), (6, 1), (8, -1)])
def test_exif_orientation_is_applied(tmp_path, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    upright = FRAMES[0, :, :, 0].repeat(32, 0).repeat(32, 1)
    Image.fromarray(np.rot90(upright, turns)).save(tmp_path / "0.jpg", exif=exif)
    (tmp_path / "poses.csv").write_text("image,x,y,yaw\n0.jpg,0,0,0")
    assert np.abs(read_run(tmp_path).frames[0, :, :, 0].astype(int) - upright).max() < 4
    assert read_run(tmp_path, size=8).camera == {"aspect": 4 / 3}


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_sixteen_bit_frames_share_the_scale_of_the_brightest(tmp_path, bits):
    for name, level in ("dark", 10), ("bright", 200):
        Image.fromarray(np.full((4, 4), level << bits - 8, np.uint16)).save(
            tmp_path / f"{name}.png"
        )
    (tmp_path / "poses.csv").write_text("image,x,y,yaw\ndark.png,0,0,0\nbright.png,0,0,0")
    run = read_run(tmp_path)
    assert run.frames[:, 0, 0, 0].tolist() == [10, 200]
    assert any(f"{bits}-bit values" in note for note in run.notes) == (bits < 16)


def test_a_large_jpeg_reads_as_a_drive_would_see_it(tmp_path):
    blocks = np.random.default_rng(0).integers(0, 256, (37, 49, 3), np.uint8)
    Image.fromarray(blocks).resize((640, 480), Image.Resampling.NEAREST).save(tmp_path / "0.jpg")
    (tmp_path / "poses.csv").write_text("image,x,y,yaw\n0.jpg,0,0,0")
    live = decode_compressed((tmp_path / "0.jpg").read_bytes(), "jpeg")
    for size, seen in ("whole", resize(live, (120, 160))), (64, crop_resize(live, 64)):
        assert np.abs(read_run(tmp_path, size=size).frames[0].astype(int) - seen).mean() < 3


def test_a_tum_trajectory_is_named(tmp_path):
    (tmp_path / "groundtruth.txt").write_text("1700000000.0 0 0 0 0 0 0 1\n" * 9)
    with pytest.raises(ValueError, match="TUM.*poses.csv"):
        read_run(tmp_path / "groundtruth.txt")


def test_only_resized_frames_are_held_in_memory(tmp_path):
    Image.new("RGB", (640, 480)).save(tmp_path / "0.jpg")
    (tmp_path / "poses.csv").write_text("image,x,y,yaw\n" + "0.jpg,0,0,0\n0.jpg,0,0,.1\n" * 30)
    read_run(tmp_path, size=8)  # Lazy imports would count too.
    tracemalloc.start()
    run = read_run(tmp_path, size=64)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < run.frames.nbytes + 6 * 640 * 480 * 3


def with_row(row):
    return CLEAN.replace(ROWS[3], row)


REFUSED = {
    "no header row.*missing: yaw": CLEAN.replace("yaw", "theta"),
    "no header row": "",
    "no frames": HEADER,
    "UTF-16.*Save it as UTF-8": CLEAN.encode("utf-16"),
    "is not in UTF-8": CLEAN.replace("img/3", "img/Tür").encode("cp1252"),
    "spreadsheet has rounded": "\n".join(
        [HEADER, *(r.rpartition(",")[0] + ",1.7E+09" for r in ROWS)]
    ),
    "line 2: the time is '1/2/24 10:00'": f"{HEADER}\nimg/3.png,0,0,0,1/2/24 10:00",
    "column x twice": CLEAN.replace(",t\n", ",X\n"),
    "unit 'ft'": CLEAN.replace(",x,", ",x (ft),"),
    "line 5: x is 'NaN'": with_row("img/3.png,NaN,0,0,100.4"),
    "line 5: y is '', which is not a number": with_row("img/3.png,0.2"),
    "line 5: t is ''": with_row("img/3.png,0,0,0,"),
    "line 5 has 7 cells": with_row("img/3.png,0,2,0,9,3,100"),
    "line 5: x is '1,234'.*points and commas": with_row('img/3.png,"1,234",0,0,100.4'),
    "line 2: x is '1,234'": 'image,x (mm),y,yaw\nimg/3.png,"1,234",0,0.5',
    "line 5: t runs backwards": with_row("img/3.png,0,0,0,5"),
    "line 5 names no image": with_row(",0,0,0,100.4"),
    "gone.png is missing": CLEAN.replace("img/3.png", "img/gone.png"),
    "not in seconds": "\n".join([HEADER, *(f"{row}e15" for row in ROWS)]),
    "paired wrongly": "\n".join(
        [HEADER]
        + [a.split(",")[0] + b[b.index(",") :] for a, b in zip(sorted(ROWS), ROWS, strict=True)]
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_poses_csv_is_named_with_the_cause(tmp_path, cause):
    with pytest.raises(ValueError, match=f"poses.csv: .*{cause}"):
        read_csv(tmp_path, REFUSED[cause])


def test_unlisted_images_are_reported(tmp_path):
    run = read_csv(tmp_path, "\n".join([HEADER, *ROWS[:9]]))
    assert (len(run), run.dropped) == (9, {"not listed in poses.csv": 3})


def test_images_may_lie_outside_the_run(tmp_path):
    save_images(tmp_path / "img")
    (tmp_path / "run").mkdir()
    for prefix in "../img/", f"{tmp_path}/img/":
        (tmp_path / "run/poses.csv").write_text(CLEAN.replace("img/", prefix))
        assert_right(read_run(tmp_path / "run"))


def test_damaged_and_odd_sized_images_are_named(tmp_path):
    read_csv(tmp_path, CLEAN)
    image = tmp_path / "img/4.png"
    image.write_bytes(image.read_bytes()[:80])
    with pytest.raises(ValueError, match="4.png: damaged"):
        read_run(tmp_path)
    Image.new("RGB", (5, 5)).save(image)
    with pytest.raises(ValueError, match="4.png: this image is not of the same size"):
        read_run(tmp_path, size=4)


@pytest.mark.parametrize("limit, value", [("MAX_FRAMES", 11), ("MAX_BYTES", 1000)])
def test_limits(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(frames, limit, value)
    with pytest.raises(ValueError, match="limit"):
        read_csv(tmp_path, CLEAN)


def test_what_is_no_recording(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_run(tmp_path / "absent")
    with pytest.raises(ValueError, match="not a recording"):
        read_run(tmp_path)
    with pytest.raises(ValueError, match="`size`"):
        read_run(tmp_path, size=0)


@pytest.mark.parametrize("run", [RUN, replace(RUN, times=None, breaks=(5,))])
def test_a_written_run_reads_back_exactly(tmp_path, run):
    write_run(tmp_path / "new/drive", run)
    back = read_run(tmp_path / "new/drive")
    for field in "frames", "poses", "times", "breaks":
        np.testing.assert_array_equal(getattr(back, field), getattr(run, field))
    assert back.name == "drive"
    small = read_run(tmp_path / "new/drive", size=4).frames
    np.testing.assert_array_equal(small, [crop_resize(frame, 4) for frame in FRAMES])


def test_writing_never_overwrites_and_leaves_no_half(tmp_path, monkeypatch):
    write_run(tmp_path / "a", RUN)
    with pytest.raises(ValueError, match="already exists"):
        write_run(tmp_path / "a", RUN.cut(0, 2))
    assert_right(read_run(tmp_path / "a"))
    monkeypatch.setattr("csv.writer", None)
    with pytest.raises(TypeError):
        write_run(tmp_path / "b", RUN)
    assert os.listdir(tmp_path) == ["a"]


def object_array(items):
    array = np.empty(len(items), object)
    for index, item in enumerate(items):
        array[index] = item
    return array


XY, YAW = POSES[:, :2], POSES[:, 2]
PICKLED_AS = {
    "plain": (XY, YAW),
    "float32, with z": (np.c_[XY, 0 * YAW].astype("f4"), YAW[:, None].astype("f4")),
    "Fortran order, big-endian": (np.asfortranarray(XY), YAW.astype(">f8")),
    "object arrays": (XY.astype(object), object_array(YAW[:, None])),
    "lists": (XY.tolist(), list(YAW)),
}


def read_pickle(folder, content, protocol=4):
    save_images(folder)
    (folder / "traj_data.pkl").write_bytes(pickle.dumps(content, protocol))
    return read_run(folder)


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("form", PICKLED_AS)
def test_vint_shapes_and_dtypes(tmp_path, form, protocol):
    position, yaw = PICKLED_AS[form]
    assert_right(read_pickle(tmp_path, {"position": position, "yaw": yaw}, protocol))


def test_a_pickle_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ValueError, match="traj_data.pkl.*mkdir"):
        read_pickle(tmp_path, {"position": XY, "yaw": YAW, "extra": MakesAFolder()})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content, cause",
    [
        ({"position": XY[1:], "yaw": YAW[1:]}, "11 poses, but 12 images"),
        ({"position": XY, "yaw": YAW[1:]}, "one 'yaw' for each"),
        ({"position": XY}, "'yaw'"),
        ({"position": XY * np.nan, "yaw": YAW}, "NaN"),
    ],
)
def test_bad_pickles(tmp_path, content, cause):
    with pytest.raises(ValueError, match=f"traj_data.pkl.*{cause}"):
        read_pickle(tmp_path, content)


def test_a_hole_in_the_numbering_and_a_truncated_pickle(tmp_path):
    read_pickle(tmp_path, {"position": XY, "yaw": YAW})
    (tmp_path / "7.png").unlink()
    with pytest.raises(ValueError, match="7.png is missing"):
        read_run(tmp_path)
    os.truncate(tmp_path / "traj_data.pkl", 100)
    with pytest.raises(ValueError, match="damaged"):
        read_run(tmp_path)


ODOMETRY = "".join(
    f"position:\n  x: {x}\n  y: {y}\n  z: 0.0\norientation:\n  x: 0.0\n  y: 0.0\n"
    f"  z: {np.sin(yaw / 2)}\n  w: {np.cos(yaw / 2)}\n"
    for x, y, yaw in POSES
)


@pytest.mark.parametrize("images, name", [(".", "run1_odom.txt"), ("rgb", "run1_zed_odom.txt")])
def test_the_authors_layout(tmp_path, images, name):
    save_images(tmp_path / images, "frame{:06d}.png")
    (tmp_path / name).write_text(ODOMETRY + "\n")
    assert_right(read_run(tmp_path))
    lines = ODOMETRY.splitlines()
    for broken, cause in [
        (lines[:-1], "truncated"),
        (lines[:-9], "11 poses, but 12 images"),
        (["position:", "x: ?", *lines[2:]], "line 2 should give x"),
    ]:
        (tmp_path / name).write_text("\n".join(broken))
        with pytest.raises(ValueError, match=f"{name}.*{cause}"):
            read_run(tmp_path)
