"""A room's textures and lights, and the MuJoCo model that puts them on its floor plan."""

import colorsys
import io
from pathlib import Path

import mujoco
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from futreg_keras.sim.scene import Room
from futreg_keras.sim.shapes import TARGET_RADIUS, geom, geoms

MAX_OBSTACLES = 4

_SIDE = 128
_WALL_HEIGHT = 2.6
_PLAIN_OBSTACLE = {
    "type": mujoco.mjtGeom.mjGEOM_CYLINDER,
    "size": (TARGET_RADIUS, 0.13, 0),
    "pos": (0, 0, 0.13),
    "rgba": (0.76, 0.6, 0.4, 1),
}
_OFFICE_COLOURS = {
    "floor": (0.7, 0.66, 0.6),
    "wall": (0.9, 0.89, 0.84),
    "accent": (0.56, 0.7, 0.72),
    "wood": (0.7, 0.52, 0.34),
    "drawers": (0.84, 0.84, 0.82),
    "fabric": (0.26, 0.38, 0.44),
}


def _colours(style: int, rng: np.random.Generator) -> dict[str, tuple[float, float, float]]:
    if style == 0:
        return _OFFICE_COLOURS
    darkest = {
        "floor": 0.4,
        "wall": 0.7,
        "accent": 0.5,
        "wood": 0.35,
        "drawers": 0.4,
        "fabric": 0.25,
    }
    return {
        name: colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.05, 0.45), rng.uniform(value, 0.9))
        for name, value in darkest.items()
    }


def _textures(style: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(style)
    colours = _colours(style, rng)
    row, column = np.mgrid[:_SIDE, :_SIDE]

    def noise(*blur: float) -> np.ndarray:
        field = gaussian_filter(rng.normal(size=(_SIDE, _SIDE)), blur, mode="wrap")
        return field / field.std()

    def patches(height: int, width: int, channels: int = 1) -> np.ndarray:
        return rng.uniform(-1, 1, (_SIDE, _SIDE, channels))[
            row // height, column // width
        ].squeeze()

    tile = (32, 32) if style == 0 else rng.choice([16, 32, 64], 2)
    seams = (row % tile[0] == 0) | (column % tile[1] == 0)
    handles = (abs(row % 43 - 12) < 2) & (abs(column - 64) < 18)
    shades = {
        "floor": 0.08 * patches(*tile) + 0.03 * noise(2, 2) - 0.12 * seams,
        "wall": 0.015 * noise(4, 4),
        "accent": 0.025 * noise(4, 4),
        "wood": 0.06 * noise(24, 1.5),
        "drawers": -0.45 * ((row % 43 < 2) | (column < 2)) - 0.6 * handles,
        "fabric": 0.06 * noise(2, 2),
    }
    textures = {name: (1 + shade[..., None]) * colours[name] for name, shade in shades.items()}
    textures["cardboard"] = (1 + 0.05 * noise(12, 2)[..., None]) * (0.76, 0.6, 0.4)
    spines = 0.5 + 0.16 * patches(26, 7, 3) + 0.16 * patches(26, 7)[..., None]
    gaps = (row % 26 < 5 + 3 * patches(26, 7))[..., None]
    boards = (row % 26 > 22)[..., None]
    textures["books"] = np.where(boards, textures["wood"], np.where(gaps, 0.16, spines))
    textures["picture"] = 0.62 + 0.15 * np.stack([noise(14, 14) for _ in range(3)], -1)
    # A cube map lies on its side on the faces that furniture turns to the room.
    return {name: np.rot90(texture) for name, texture in textures.items()}


def _png(texture: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray((np.clip(texture, 0, 1) * 255).astype(np.uint8)).save(
        file, "png", compress_level=0
    )
    return file.getvalue()


def _walls(room: Room, rng: np.random.Generator) -> str:
    """Four walls that face +x in their own frames: a door, a picture, a window, a whiteboard."""
    trim = ".35 .33 .32 1"
    hangings = [
        ((0.45, 1.0), 1.0, "wood"),
        ((0.55, 0.38), 1.45, "picture"),
        ((1.0, 0.5), 1.5, ".78 .9 1 1"),
        ((0.8, 0.45), 1.55, "1 1 1 1"),
    ]
    bodies = []
    for side in range(4):
        (width, height), level, look = hangings[(side + room.style) % 4]
        away, length = room.half_size[side % 2], room.half_size[1 - side % 2]
        along = (1.5, -1.7, 0.2, -0.9)[side] if room.style == 0 else rng.uniform(-1.5, 1.5)
        paint = "accent" if side == (2 + room.style // 4) % 4 else "wall"
        parts = [
            geom(
                "box", (0.01, length, _WALL_HEIGHT / 2), (-away - 0.01, 0, _WALL_HEIGHT / 2), paint
            ),
            geom("box", (0.01, length, 0.05), (-away, 0, 0.05), trim),
            geom("box", (0.012, width + 0.04, height + 0.04), (-away, along, level), trim),
            geom("box", (0.02, width, height), (-away, along, level), look),
        ]
        bodies.append(f'<body euler="0 0 {90 * side}">{"".join(parts)}</body>')
    return "".join(bodies)


def _lights(style: int, rng: np.random.Generator) -> str:
    azimuth, strength, tint = 0.6, 1.0, np.ones(3)
    if style:
        azimuth, strength = rng.uniform(0, 2 * np.pi), rng.uniform(0.8, 1.15)
        tint += rng.uniform(-0.1, 0.1) * np.array([1, 0, -1])
    lights = []
    for turn, diffuse in ((0.0, 0.34), (2.7, 0.24)):
        colour, ambient = (" ".join(map(str, level * strength * tint)) for level in (diffuse, 0.37))
        lights.append(
            f'<light directional="true" castshadow="false" specular="0 0 0" diffuse="{colour}" '
            f'ambient="{ambient}" dir="{np.cos(azimuth + turn)} {np.sin(azimuth + turn)} -.7"/>'
        )
    return "".join(lights)


def _loose(room: Room) -> list[tuple[str, str]]:
    """The name and the kind of each body that a scene can place."""
    copies = dict.fromkeys(room.objects, 1) | {room.obstacle: MAX_OBSTACLES}
    return [(f"{kind}/{copy}", kind) for kind, count in copies.items() for copy in range(count)]


def _furnished(room: Room) -> mujoco.MjSpec:
    rng = np.random.default_rng(room.style)
    textures = _textures(room.style)
    assets = "".join(
        f'<texture name="{name}" file="{name}.png" type="{"2d" if name == "floor" else "cube"}"/>'
        f'<material name="{name}" texture="{name}" texrepeat="4 4" specular="0"/>'
        for name in textures
    )
    rim = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    cone = " ".join(
        f"{r * np.cos(a)} {r * np.sin(a)} {z}" for r, z in ((0.12, 0), (0.02, 0.5)) for a in rim
    )
    furniture = "".join(
        f'<body pos="{x} {y} 0" euler="0 0 {np.degrees(yaw)}">{geoms(kind)}</body>'
        for kind, x, y, yaw in room.furniture
    )
    loose = "".join(f'<body name="{n}" mocap="true">{geoms(k)}</body>' for n, k in _loose(room))
    xml = f"""<mujoco>
      <visual>
        <headlight active="0"/><map zfar="30"/><quality numslices="14" numstacks="8" numquads="1"/>
      </visual>
      <default><geom contype="0" conaffinity="0"/></default>
      <asset>{assets}<mesh name="cone" vertex="{cone}"/></asset>
      <worldbody>
        {_lights(room.style, rng)}{_walls(room, rng)}{furniture}{loose}
        {geom("plane", (4, 4, 8), (0, 0, 0), "floor")}
        {geom("plane", (4, 4, 8), (0, 0, _WALL_HEIGHT), "1 1 1 1", (180, 0, 0))}
      </worldbody>
    </mujoco>"""
    return mujoco.MjSpec.from_string(xml, assets={f"{n}.png": _png(t) for n, t in textures.items()})


def _scanned(room: Room, folder: Path) -> mujoco.MjSpec:
    spec = mujoco.MjSpec.from_file(str(folder / "scene.xml"))
    spec.visual.map.zfar = 4 * max(room.half_size)
    looks: dict[str, dict] = {room.obstacle: _PLAIN_OBSTACLE}
    for kind in (*room.objects, room.obstacle):
        name, mesh = f"objects/{kind}", folder / "objects" / f"{kind}.obj"
        if mesh.exists():
            spec.add_mesh(
                name=name, file=str(mesh), inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
            )
            material = spec.add_material(name=name, specular=0)
            looks[kind] = {"type": mujoco.mjtGeom.mjGEOM_MESH, "meshname": name, "material": name}
            if (image := mesh.with_suffix(".png")).exists():
                spec.add_texture(name=name, file=str(image), type=mujoco.mjtTexture.mjTEXTURE_2D)
                material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    for name, kind in _loose(room):
        body = spec.worldbody.add_body(name=name, mocap=True)
        body.add_geom(contype=0, conaffinity=0, **looks[kind])
    return spec


def build_model(room: Room) -> mujoco.MjModel:
    """The room, with its objects, `MAX_OBSTACLES` obstacles and a camera, all free to be moved."""
    try:
        spec = _scanned(room, room.folder) if room.folder else _furnished(room)
        spec.worldbody.add_camera(name="robot/eye")
        spec.stat.extent, spec.visual.map.znear = 1, 0.03
        spec.visual.quality.offsamples = spec.visual.quality.shadowsize = 0
        spec.visual.global_.offwidth = spec.visual.global_.offheight = 1024
        return spec.compile()
    except ValueError as error:
        raise ValueError(f"MuJoCo cannot load the world in {room.folder}: {error}") from error
