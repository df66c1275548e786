"""What the furniture and the targets look like, as MuJoCo geoms standing on the origin."""

from functools import cache
from xml.etree import ElementTree

TARGET_RADIUS = 0.15
BOX_HALF_WIDTH = 0.15

Vector = tuple[float, ...]


def geom(kind: str, size: Vector, at: Vector, look: str, euler: Vector = (0, 0, 0)) -> str:
    """One geom. `look` is a material's name, or red, green, blue and alpha."""
    paint = f'rgba="{look}"' if " " in look else f'material="{look}"'
    size_, at_, euler_ = (" ".join(f"{v:.4g}" for v in vector) for vector in (size, at, euler))
    return f'<geom type="{kind}" size="{size_}" pos="{at_}" euler="{euler_}" {paint}/>'


_BLACK, _WHITE, _STEEL = ".1 .1 .11 1", ".95 .95 .92 1", ".6 .62 .65 1"
# Shadow maps would triple the cost of a frame; a dark patch grounds an object as well.
_SHADOW = "0 0 0 .22"

_TARGET_GEOMS = {
    "ball": [
        geom("sphere", (0.15,), (0, 0, 0.15), ".12 .32 .88 1"),
        geom("cylinder", (0.151, 0.015), (0, 0, 0.15), _WHITE, (35, 0, 0)),
    ],
    "cone": [
        geom("box", (0.105, 0.105, 0.015), (0, 0, 0.015), ".98 .42 .06 1"),
        '<geom type="mesh" mesh="cone" rgba=".98 .42 .06 1"/>',
        geom("cylinder", (0.066, 0.03), (0, 0, 0.3), _WHITE),
    ],
    "extinguisher": [
        geom("capsule", (0.095, 0.16), (0, 0, 0.2), ".82 .07 .08 1"),
        geom("cylinder", (0.097, 0.03), (0, 0, 0.24), _WHITE),
        geom("box", (0.06, 0.02, 0.035), (0.02, 0, 0.48), _BLACK),
    ],
    "plant": [
        geom("cylinder", (0.095, 0.09), (0, 0, 0.09), ".62 .36 .25 1"),
        geom("ellipsoid", (0.14, 0.09, 0.15), (0, 0, 0.33), ".15 .47 .17 1"),
        geom("ellipsoid", (0.08, 0.14, 0.17), (0, 0, 0.37), ".22 .56 .2 1"),
    ],
    "bin": [
        geom("cylinder", (0.135, 0.19), (0, 0, 0.19), ".5 .55 .58 1"),
        geom("cylinder", (0.145, 0.022), (0, 0, 0.38), _BLACK),
        geom("cylinder", (0.142, 0.02), (0, 0, 0.02), _BLACK),
    ],
    "backpack": [
        geom("ellipsoid", (0.11, 0.15, 0.26), (0, 0, 0.17), ".32 .33 .17 1"),
        geom("box", (0.11, 0.085, 0.07), (0, 0, 0.12), ".2 .19 .11 1"),
        geom("capsule", (0.012, 0.04), (0, 0, 0.44), _BLACK, (90, 0, 0)),
    ],
    "suitcase": [
        geom("box", (0.08, 0.125, 0.2), (0, 0, 0.22), ".33 .2 .33 1"),
        geom("box", (0.008, 0.05, 0.07), (0.05, 0, 0.49), _STEEL),
        geom("box", (0.015, 0.07, 0.012), (0.05, 0, 0.56), _BLACK),
    ],
}
TARGETS = tuple(_TARGET_GEOMS)

# Half depth and half width of the floor that each piece blocks. Its front faces +x.
FOOTPRINTS = {
    "desk": (0.35, 0.7),
    "chair": (0.23, 0.23),
    "cabinet": (0.25, 0.45),
    "shelf": (0.17, 0.55),
    "sofa": (0.38, 0.8),
    "box": (BOX_HALF_WIDTH, BOX_HALF_WIDTH),
}

_FURNITURE_GEOMS = {
    "desk": [
        geom("box", (0.35, 0.7, 0.02), (0, 0, 0.73), "wood"),
        geom("box", (0.34, 0.02, 0.36), (0, -0.68, 0.36), "wood"),
        geom("box", (0.01, 0.68, 0.36), (-0.33, 0, 0.36), "wood"),
        geom("box", (0.34, 0.21, 0.36), (0, 0.48, 0.36), "drawers"),
        geom("box", (0.015, 0.27, 0.16), (-0.12, -0.1, 1.02), _BLACK),
        geom("box", (0.02, 0.04, 0.07), (-0.14, -0.1, 0.81), _STEEL),
    ],
    "chair": [
        geom("box", (0.22, 0.22, 0.035), (0, 0, 0.45), "fabric"),
        geom("box", (0.025, 0.22, 0.17), (-0.2, 0, 0.72), "fabric"),
        *(
            geom("box", (0.02, 0.02, height), (x, y, height), _BLACK)
            for x, height in ((0.2, 0.21), (-0.2, 0.28))
            for y in (-0.2, 0.2)
        ),
    ],
    "cabinet": [geom("box", (0.25, 0.225, 0.62), (0, y, 0.62), "drawers") for y in (-0.225, 0.225)],
    "shelf": [
        geom("box", (0.15, 0.52, 0.85), (0, 0, 0.85), "books"),
        *(geom("box", (0.17, 0.02, 0.87), (0, y, 0.87), "wood") for y in (-0.53, 0.53)),
    ],
    "sofa": [
        geom("box", (0.36, 0.66, 0.2), (0, 0, 0.21), "fabric"),
        geom("box", (0.1, 0.8, 0.41), (-0.28, 0, 0.42), "fabric"),
        *(geom("box", (0.38, 0.08, 0.29), (0, y, 0.3), "fabric") for y in (-0.72, 0.72)),
    ],
    "box": [
        geom("box", (0.15, 0.15, 0.13), (0, 0, 0.13), "cardboard"),
        geom("box", (0.151, 0.025, 0.131), (0, 0, 0.13), ".55 .42 .26 1"),
    ],
}


@cache
def blocked_floor(kind: str, top: float) -> tuple[Vector, ...]:
    """The rectangles (x, y, half depth, half width) that furniture blocks for a robot so high."""
    low = []
    for box in map(ElementTree.fromstring, _FURNITURE_GEOMS[kind]):
        x, y, z, depth, width, height = map(float, "{pos} {size}".format(**box.attrib).split())
        if z - height <= top:
            low.append((x, y, depth, width))
    return tuple(low) if len(low) < len(_FURNITURE_GEOMS[kind]) else ((0, 0, *FOOTPRINTS[kind]),)


def geoms(kind: str) -> str:
    """A target or a piece of furniture, with its shadow."""
    if kind in TARGETS:
        shadow = geom("cylinder", (TARGET_RADIUS, 0.001), (0, 0, 0.003), _SHADOW)
        return "".join([*_TARGET_GEOMS[kind], shadow])
    depth, width = FOOTPRINTS[kind]
    shadow = geom("box", (depth + 0.02, width + 0.02, 0.001), (0, 0, 0.003), _SHADOW)
    return "".join([*_FURNITURE_GEOMS[kind], shadow])
