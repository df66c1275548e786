from pathlib import Path

import pytest

GALLERY = Path(__file__).resolve().parents[3] / "shared" / "worlds" / "gallery"

PYRAMID = (
    "v -.1 -.1 0\nv .1 -.1 0\nv .1 .1 0\nv -.1 .1 0\nv 0 0 .4\nf 1 2 5\nf 2 3 5\nf 3 4 5\nf 4 1 5\n"
)
# Five metres square, away from the origin, with a solid corner and a pillar.
SCENE = """<mujoco><worldbody>
  <geom type="plane" size="9 9 1" rgba=".4 .5 .4 1"/>
  <geom type="box" size="1.25 1.25 1" pos="4.75 3.75 1"/>
  <geom type="box" size=".1 .1 1" pos="2.1 1.1 1"/>
</worldbody></mujoco>"""
OUTLINE = {
    "room": [(1, 0), (6, 0), (6, 2.5), (3.5, 2.5), (3.5, 5), (1, 5)],
    "pillar": [(2, 1), (2.2, 1), (2.2, 1.2), (2, 1.2)],
}


@pytest.fixture
def folder(tmp_path):
    """A tiny world. Its "chair" shares only a name with the office's."""
    folder = tmp_path / "my room"
    (folder / "objects").mkdir(parents=True)
    (folder / "scene.xml").write_text(SCENE)
    rows = [f"{x},{y},{name}\n" for name, corners in OUTLINE.items() for x, y in corners]
    (folder / "outline.csv").write_text("".join(["x,y,polygon\n", *rows]))
    for name in ("chair", "mug", "red tin", "spare"):
        (folder / "objects" / f"{name}.obj").write_text(PYRAMID)
    return folder


@pytest.fixture
def gallery():
    if not GALLERY.is_dir():
        pytest.skip("../shared/worlds is absent")
    return GALLERY
