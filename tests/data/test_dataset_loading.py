import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from futreg_keras.data import dataset
from futreg_keras.data.dataset import Dataset, read_dataset
from futreg_keras.data.readers import write_run
from futreg_keras.data.run import Run


def make(name="", count=6, side=4):
    frames = np.random.default_rng(count).integers(0, 256, (count, side, side, 3), np.uint8)
    return Run(frames, np.arange(count)[:, None] * [0.1, 0, 0], np.arange(count) / 10, name)


def names(runs):
    return [run.name for run in runs]


def write(folder, *paths):
    for index, path in enumerate(paths):
        write_run(folder / path, make(side=4 + index))


@pytest.mark.parametrize("count, held", [(2, 1), (10, 1), (14, 2), (36, 4)])
def test_the_last_ninth_of_each_group_is_held_out(count, held):
    runs = [make(str(index)) for index in range(count)]
    train, test = Dataset(runs, {"mug": runs}).split()
    assert train.exploration == train.expert["mug"] == runs[:-held]
    assert test.exploration == test.expert["mug"] == runs[-held:]


def test_lone_runs():
    demonstration = make()
    train, test = Dataset([make(count=900)], {"mug": [demonstration]}).split()
    assert (train.expert, test.expert) == ({"mug": [demonstration]}, {"mug": []})
    assert train.exploration[0].times[[0, -1]].tolist() == [0, 78.1]
    assert test.exploration[0].times[[0, -1]].tolist() == [80, 89.9]
    with pytest.raises(ValueError, match="too short"):
        Dataset([make(count=4)], {}).split()


def test_a_folder_reads_in_natural_order_past_stray_files(tmp_path):
    write(tmp_path, "exploration/run10", "exploration/run2", "expert/50% [rot] Tür/a", "expert/2/a")
    for stray in ".DS_Store", "exploration/._run2.bag", "expert/notes.txt", "expert/2/Thumbs.db":
        (tmp_path / stray).touch()
    (tmp_path / "exploration/.ipynb_checkpoints").mkdir()
    data = read_dataset(tmp_path, 8)
    assert data.targets == ("2", "50% [rot] Tür")
    assert names(data.exploration) == ["run2", "run10"]
    assert {run.frames.shape for run in data.exploration} == {(6, 8, 8, 3)}


def test_exploration_alone_is_a_data_set(tmp_path):
    write(tmp_path, "exploration/a")
    train, test = read_dataset(tmp_path, 8).split()
    assert (train.targets, len(train.exploration), len(test.exploration)) == ((), 1, 1)


def test_a_held_out_folder_fixes_the_split(tmp_path):
    write(tmp_path, "exploration/z", "expert/mug/y", "expert/mug/z", "expert/bin/y", "expert/bin/z")
    write(tmp_path / "held_out", "expert/mug/a", "exploration/a")
    train, test = read_dataset(tmp_path, 8).split()
    assert (names(train.exploration), names(test.exploration)) == (["z"], ["a"])
    assert (names(train.expert["mug"]), names(test.expert["mug"])) == (["y", "z"], ["a"])
    assert (names(train.expert["bin"]), names(test.expert["bin"])) == (["y", "z"], [])


@pytest.mark.parametrize(
    "paths, cause",
    [
        (["expert/mug/a"], "no exploration runs"),
        (["exploration"], "itself a run"),
        (["exploration/a", "expert/a"], "itself a run"),
        (["exploration/a", "held_out/expert/mug/a"], "only held-out"),
        (["exploration/day1/a"], "day1 is not a recording"),
    ],
)
def test_a_wrong_layout_is_explained(tmp_path, paths, cause):
    write(tmp_path, *paths)
    with pytest.raises(ValueError, match=cause):
        read_dataset(tmp_path, 8)


def test_nothing_is_overlooked(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_dataset(tmp_path / "absent", 8)
    write(tmp_path, "exploration/a")
    (tmp_path / "expert/mug").mkdir(parents=True)
    with pytest.raises(ValueError, match="mug has no runs"):
        read_dataset(tmp_path, 8)
    (tmp_path / "expert/mug/a.bag.active").touch()
    with pytest.raises(ValueError, match="a.bag.active.*no messages"):
        read_dataset(tmp_path, 8)


def test_the_digest_follows_content_and_not_run_names():
    run = make("a")
    changes = [
        {},
        {"frames": run.frames ^ 1},
        {"frames": run.frames.reshape(6, 2, 8, 3)},
        {"poses": run.poses + 1e-9},
        {"times": run.times + 1},
        {"times": None},
        {"breaks": (2,)},
    ]
    sets = [Dataset([replace(run, **change)], {"mug": [run]}) for change in changes]
    sets += [Dataset([run], {"bin": [run]}), Dataset([run, run], {"mug": []})]
    sets += [Dataset([run], {"mug": [run]}, {"mug": 1})]
    assert len({data.digest for data in sets}) == len(sets)
    assert Dataset([make("b")], {"mug": [make("c")]}).digest == sets[0].digest


def test_report_and_round_trip(tmp_path, monkeypatch):
    run = replace(make("b"), times=None, dropped={"with no stamp": 2}, notes=("n",), breaks=(3,))
    data = Dataset([make("a")], {"z/ä": [run], "bin": []}, {"z/ä": 1})
    assert data.report().values.tolist() == [
        ["exploration", "", "a", 6, 0, "", 1, 0.5, ""],
        ["expert", "z/ä", "b", 6, 2, "2 with no stamp", 2, 0.4, "n"],
    ]
    path = tmp_path / "cache/set.npz"
    data.save(path)
    back = Dataset.load(path)
    assert (back.digest, back.targets) == (data.digest, data.targets)
    assert back.report().equals(data.report())
    assert list(path.parent.iterdir()) == [path]
    monkeypatch.setattr(dataset, "FORMAT_VERSION", 1)
    with pytest.raises(ValueError, match="version 2"):
        Dataset.load(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="set.npz"):
        Dataset.load(path)


def test_reading_needs_neither_tensorflow_nor_mujoco():
    check = "import sys, futreg_keras.data.dataset; print({'tensorflow','mujoco'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"
