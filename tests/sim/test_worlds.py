import shutil

import numpy as np
import pytest
from PIL import Image

import futreg_keras as fk
from futreg_keras.data.mapped import mapping
from futreg_keras.sim import read_world
from futreg_keras.sim.cached import judged, simulated_dataset
from futreg_keras.sim.camera import render
from futreg_keras.sim.scene import Scene, Thing
from futreg_keras.sim.trials import draw_trial, judge, scripted_expert
from futreg_keras.sim.world import world_label


def test_clearance_follows_the_outline_and_its_furniture(folder):
    scene = Scene(read_world(folder), (Thing("chair", 2, 4, 0.7),))
    points = [(1.2, 2.5), (3.2, 2.1), (4.5, 4), (0, 1), (2.1, 1.1), (2.5, 1.1), (2.4, 4)]
    np.testing.assert_allclose(scene.clearance(points), [0.2, 0.5, -1, -1, -0.1, 0.3, 0.25])


@pytest.mark.parametrize("protocol", ["paper", "open", "blocked", "hidden", "absent"])
def test_the_expert_wins_in_a_world_of_ones_own(folder, protocol):
    table = judge(scripted_expert, protocol, 1, robot="turtlebot3", world=folder)
    assert table.target.tolist() == ["chair", "mug", "red tin", "spare"] and table.success.all()


@pytest.mark.parametrize("robot", ["turtlebot3", "turtlebot4"])
def test_the_expert_wins_in_the_gallery(gallery, robot):
    room = read_world(gallery, without=["sugar"])
    assert set(room.targets) == set("crackers mustard pitcher bleach spray football soup".split())
    for protocol in ("open", "blocked", "hidden", "absent"):
        assert judge(scripted_expert, protocol, 1, 7, robot=robot, world=room).success.all()


def test_an_object_wears_its_texture(folder):
    mesh = folder / "objects" / "mug.obj"
    mesh.write_text(
        mesh.read_text().split("f ")[0] + "vt 0 0\nvt 1 0\nvt 0 1\nf 4/1 1/2 5/3\nf 2/1 3/2 5/3\n"
    )
    Image.new("RGB", (8, 8), "red").save(mesh.with_suffix(".png"))
    red, green, _ = render(Scene(read_world(folder), (Thing("mug", 2, 3),)), (1.4, 3, 0))[80, 64]
    assert red > 60 and green < 10


def test_trials_take_the_policys_own_targets_and_robot(folder):
    class Still:
        targets, robot = ("mug", "chair"), fk.Robot(radius=0.12)

        def reset(self): ...

        def act(self, frame, target):
            return (0, 0, 0)

    table = fk.run_trials(Still(), "open", 1, world=str(folder))
    assert table.target.tolist() == ["mug", "chair"] and table.robot[0].startswith("robot-")
    assert table.world[0] == world_label(read_world(folder))


def test_a_name_matches_its_file_however_the_accent_is_encoded(folder):
    (folder / "objects/mug.obj").rename(folder / "objects/cafe\u0301.obj")
    assert draw_trial("open", "caf\xe9", 0, world=folder).goal is not None
    assert judge(scripted_expert, "open", 1, targets=["caf\xe9"], world=folder).success.all()


@pytest.mark.parametrize("name", ["007", "NA"])
def test_a_targets_name_stays_text_in_cached_trials(folder, name, tmp_path, monkeypatch):
    monkeypatch.setenv("FUTREG_WORKSPACE", str(tmp_path))
    (folder / "objects/mug.obj").rename(folder / f"objects/{name}.obj")
    settings = {"protocol": "absent", "trials": 1, "targets": [name], "world": read_world(folder)}
    table = judged(scripted_expert, "expert", **settings)
    assert table.target.tolist() == [name] and np.isnan(table.distance[0])


def test_an_object_that_is_left_out_stands_in_no_trial(folder):
    room = read_world(folder, without=["spare"])
    others = {
        kind for i in range(8) for kind in draw_trial("open", "mug", i, world=room).other_targets
    }
    assert others == {"chair", "red tin"}
    with pytest.raises(ValueError, match="sprae"):
        read_world(folder, without=["sprae"])


def test_a_worlds_label_follows_its_files_and_targets_but_not_its_place(folder, tmp_path):
    label = world_label(read_world(folder))
    assert label == world_label(read_world(shutil.copytree(folder, tmp_path / "b" / folder.name)))
    assert label != world_label(read_world(folder, without=["spare"]))
    (folder / "scene.xml").write_text((folder / "scene.xml").read_text().replace(".4 .5", ".9 .5"))
    assert label != world_label(read_world(folder))


def test_each_run_is_recorded_once_until_the_world_changes(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("FUTREG_WORKSPACE", str(tmp_path))

    def record(without, demonstrations):
        room = read_world(folder, without)
        dataset = simulated_dataset("turtlebot3", room, 2, 20, demonstrations, "whole")
        return dataset, len(list((tmp_path / "cache").iterdir()))

    first, entries = record(["chair", "red tin", "spare"], 1)
    assert entries == 3 and first.targets == ("mug",) and first.robot.radius == 0.11
    frames = first.exploration[0].frames
    assert frames.shape == (20, 120, 160, 3) and mapping(frames) is not None
    assert record(["chair", "red tin", "spare"], 2)[1] == 4
    assert record(["chair", "red tin"], 1)[1] == 5
    (folder / "scene.xml").write_text((folder / "scene.xml").read_text().replace(".4 .5", ".9 .5"))
    repainted, entries = record([], 0)
    assert entries == 7 and repainted.digest_of() != first.digest_of()


def test_an_outline_from_a_spreadsheet_reads_as_a_clean_one(folder):
    (folder / "outline.csv").write_text("x,y\n0,0\n4,0\n4,4\n0,4\n")
    clean = read_world(folder).walls
    (folder / "outline.csv").write_bytes(
        b"\xef\xbb\xbfX, Y\r\n0, 0\r\n4,0\r\n4,4\r\n0,4\r\n0,0\r\n\r\n"
    )
    assert read_world(folder).walls == clean


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("scene.xml", None, "no .*scene.xml"),
        ("scene.xml", "<mujoco><wall/></mujoco>", "cannot load the world in .*my room"),
        ("outline.csv", "", "outline.csv needs the columns"),
        ("outline.csv", "0,0\n4,0\n4,4\n0,4\n", "outline.csv needs the columns"),
        ("outline.csv", "x,y\n0,0\n4,0\n", "three corners"),
        ("outline.csv", "x,y\n0,0\n4,\n4,4\n", "each with x and y"),
        ("outline.csv", "x,y\n0,0\n400,0\n400,400\n", "metres"),
        ("outline.csv", "x,y\n0,0\n.7,0\n.7,.7\n0,.7\n", "too small"),
        ("outline.csv", "x,y\n0,0\n1.5,0\n1.5,1.5\n0,1.5\n", "no place"),
        ("objects/mug.obj", "a mug", "mug.obj is not a Wavefront mesh"),
        ("objects/mug.obj", "v 10 0 0\nv 0 10 0\nv 0 0 40\n", "mug.obj must stand on the origin"),
    ],
)
def test_a_bad_folder_is_explained(folder, name, text, message):
    (folder / name).unlink()
    if text is not None:
        (folder / name).write_text(text)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        judge(scripted_expert, "open", 1, world=folder)


def test_new_rooms_cannot_be_drawn_in_a_folders_world(folder):
    with pytest.raises(ValueError, match="takes no `world`"):
        draw_trial("new_room", "mug", 0, world=folder)
