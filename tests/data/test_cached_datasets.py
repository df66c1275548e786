import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from futreg_keras.body import Robot
from futreg_keras.data.dataset import Dataset, cached_dataset, read_dataset
from futreg_keras.data.mapped import JoinedFrames, mapping
from futreg_keras.data.readers import write_run
from futreg_keras.data.run import Run


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("FUTREG_WORKSPACE", str(tmp_path / "workspace"))
    return tmp_path / "workspace"


def make(seed=0, shape=(24, 32), count=30):
    frames = np.random.default_rng(seed).integers(0, 256, (count, *shape, 3), np.uint8)
    return Run(frames, np.arange(count)[:, None] * [0.1, 0, 0], np.arange(count) / 10)


@pytest.fixture
def folder(tmp_path):
    for seed, path in enumerate(["exploration/a", "expert/mug/a"]):
        write_run(tmp_path / "set" / path, make(seed))
    return tmp_path / "set"


def entries(workspace):
    return {path: path.stat().st_mtime_ns for path in workspace.glob("cache/*/frames.npy")}


def test_a_cached_data_set_is_the_same_and_stays_on_disk(folder):
    plain, mapped = read_dataset(folder, "whole"), cached_dataset(folder, "whole")
    assert mapped.exploration[0].frames.shape == (30, 120, 160, 3)
    np.testing.assert_array_equal(mapped.exploration[0].frames, plain.exploration[0].frames)
    assert mapped.report().equals(plain.report())
    for change in (lambda data: data), (lambda data: data.split()[1]), lambda data: data.resized(8):
        assert change(mapped).digest == change(plain).digest
        assert mapping(change(mapped).exploration[0].frames) is not None
    assert mapped.resized(8).expert["mug"][0].frames.shape == (30, 8, 8, 3)


def test_adding_a_target_decodes_only_its_runs_even_in_another_process(folder, workspace):
    before, decoded = cached_dataset(folder, 8), entries(workspace)
    write_run(folder / "expert/bin/a", make(2))
    code = f"import futreg_keras.data.dataset as d; d.cached_dataset({str(folder)!r}, 8)"
    subprocess.run([sys.executable, "-c", code], check=True)
    after = cached_dataset(folder, 8)
    assert len(entries(workspace)) == 3 and entries(workspace).items() > decoded.items()
    assert after.digest != before.digest
    assert after.split()[0].digest_of() == before.split()[0].digest_of()
    assert after.digest_of("mug") == before.digest_of("mug") != after.digest_of("bin")


def test_a_changed_image_is_read_again_wherever_it_lies(folder):
    image, table = folder.parent / "elsewhere.bmp", folder / "exploration/a/poses.csv"
    table.write_text(table.read_text().replace("000000.png", "../../../elsewhere.bmp"))
    for grey in 10, 200:
        Image.new("RGB", (32, 24), (grey,) * 3).save(image)
        os.utime(image, (0, 0))  # As an archiver or `cp -p` may leave it.
        assert (cached_dataset(folder, 8).exploration[0].frames[0] == grey).all()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_ten_times_the_papers_frames_are_trained_on_in_little_memory(tmp_path):
    np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", np.uint8, (168, 64, 64, 3))
    code = f"""
import resource, numpy as np
from futreg_keras.body import Robot
from futreg_keras.data.mapped import map_frames
from futreg_keras.data.pairs import make_pairs
from futreg_keras.data.run import Run
resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
poses = np.arange(168)[:, None] * [0.03, 0, 0]
runs = [Run(map_frames({str(tmp_path / "sparse.npy")!r}), poses) for _ in range(2620)]
pairs = make_pairs(runs, Robot())
for rows in np.random.default_rng(0).integers(len(pairs), size=(150, 64)):
    pairs.take(rows)
print(len(pairs.frames), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    frames, kilobytes = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert frames > 440_000 and kilobytes < 400_000


def test_joined_frames_index_like_one_array():
    parts = [make(seed, count=count).frames for seed, count in enumerate([3, 1, 5])]
    joined, whole = JoinedFrames(parts), np.concatenate(parts)
    assert joined.shape == whole.shape
    for index in 3, -1, slice(2, None, 2), [8, 0, 0], [[1, 3], [4, 2]], np.arange(9) % 2 == 0:
        np.testing.assert_array_equal(joined[index], whole[index], strict=True)


def test_the_robot_is_kept_through_split_save_and_load(folder, tmp_path):
    (folder / "robot.toml").write_text("radius = 0.11\nfield_of_view = 62\nmax_step = 0.2\n")
    data = read_dataset(folder, 8)
    data.save(tmp_path / "set.npz")
    for same in data, *data.split(), data.resized(4), Dataset.load(tmp_path / "set.npz"):
        assert same.robot == Robot(radius=0.11, field_of_view=62, max_step=0.2, aspect=4 / 3)
    assert replace(data, robot=Robot()).digest != data.digest


def test_a_version_1_file_opens(tmp_path):
    run, details = make(), {"name": "a", "dropped": {"why": 2}, "notes": ["n"], "breaks": [3]}
    header = {"version": 1, "targets": ["mug"], "held_out": None, "runs": [["", details]]}
    arrays = {"frames_0": run.frames, "poses_0": run.poses, "times_0": run.times}
    np.savez(tmp_path / "old.npz", header=json.dumps(header), **arrays)
    data = Dataset.load(tmp_path / "old.npz")
    assert data.digest == Dataset([replace(run, breaks=(3,))], {"mug": []}).digest
    assert data.robot == Robot() and data.exploration[0].notes == ("n",)


@pytest.mark.parametrize(
    "text, cause",
    [
        ("camera_heigth = 0.2", "'camera_heigth' is no key.*camera_height"),
        ("[robot]\nradius = 0.2", "under no .heading"),
        ("camera_height = 15", "camera_height.*metres.*15"),
        ("field_of_view = 1.08", "field_of_view.*degrees"),
        ('radius = "0.1"', "radius.*'0.1'"),
        ("radius = nan", "radius.*nan"),
        ("radius = 0,11", "line 1.*decimal point"),
        ("radius = 0.1\nradius = 0.2", "line 2"),
    ],
)
def test_a_bad_robot_toml_is_explained(folder, text, cause):
    (folder / "robot.toml").write_text(text + "\n")
    with pytest.raises(ValueError, match=f"robot.toml.*{cause}"):
        read_dataset(folder, 8)


def test_robot_toml_as_windows_saves_it(folder):
    (folder / "robot.toml").write_bytes("\ufeffradius = 0.11  # größe\r\n".encode())
    assert read_dataset(folder, 8).robot.radius == 0.11
    (folder / "robot.toml").write_text("radius = 0.11", encoding="utf-16")
    with pytest.raises(ValueError, match="Save it as UTF-8"):
        read_dataset(folder, 8)
    (folder / "robot.toml").rename(folder / "robot.toml.txt")
    with pytest.raises(ValueError, match="robot.toml.txt.*rename"):
        read_dataset(folder, 8)


def test_whole_frames_must_have_one_aspect(folder):
    write_run(folder / "exploration/b", make(shape=(48, 64)))
    assert read_dataset(folder, "whole").exploration[1].frames.shape[1:3] == (120, 160)
    write_run(folder / "exploration/wide", make(shape=(18, 32)))
    with pytest.raises(ValueError, match="1.778 in .*wide, but 1.333 in .*a\\."):
        read_dataset(folder, "whole")
    assert len(read_dataset(folder, 8).exploration) == 3
