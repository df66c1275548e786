"""What floor looks like, learned from where the robot drove.

Floor: what it drove over next. Not floor: all above the horizon, and things pasted lower down. The
rest counts a little for floor if it joins that floor in the same colours, and otherwise against it,
so that whatever is often seen and never driven over is taken for an obstacle.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import binary_propagation
from scipy.spatial import KDTree

from futreg_keras.navigator.places import Places, relight
from futreg_keras.pinhole import Camera, centres

STRIDE = 4
PATH_METRES = 3.5
_SIGHT_SLACK = 0.12  # metres beside the robot that a line of sight may cross, and be trusted
_ABOVE_HORIZON = 0.03
_SLIDE = 0.35  # of the width
_ZOOMED, _MOST_ZOOM = 0.4, 5
_SHARP = 0.4  # the share of pasted things that are not enlarged
_SAME_COLOUR, _RECENT_VIEWS = 7, 8  # levels of 255, from any cell driven over in so many views
_ALIKE = 0.35  # A cell of the floor's colour counts for floor by this share of the doubt.
BILINEAR = Image.Resampling.BILINEAR


def driven_over(
    path: np.ndarray, camera: Camera, radius: float, shape: tuple[int, int]
) -> np.ndarray:
    """Which cells of a frame show floor on the `path`, with nothing that could stand before it."""
    u, v = np.meshgrid(centres(shape[1]), centres(shape[0]))
    points = np.stack(camera.locate(u, camera.floor_depth(v)), -1)
    gaps = KDTree(path).query(points, distance_upper_bound=radius + _SIGHT_SLACK)[0]
    in_sight = np.logical_and.accumulate(np.isfinite(gaps)[::-1])[::-1]
    return in_sight & (gaps < radius)


def _alike(colours: np.ndarray, floor: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """The cells with a sample's colour that join the `floor`, or the bottom of the frame."""
    same = np.isfinite(KDTree(samples).query(colours, distance_upper_bound=_SAME_COLOUR)[0])
    return binary_propagation(np.vstack([floor[:-1], floor[-1] | same[-1]]), mask=same)


def _reframed(
    frame: np.ndarray, masks: list[np.ndarray], horizon: float, rng: np.random.Generator
) -> tuple[Image.Image, list[np.ndarray]]:
    """A frame and its masks, slid sideways or enlarged about the horizon, and perhaps mirrored.

    The robot drives mostly over the middle of its frames, and seldom as near to things as it may.
    """
    height, width, _ = frame.shape
    margin, way = int(_SLIDE * width / STRIDE), rng.choice([-1, 1])
    zoom = np.exp(rng.uniform(0, np.log(_MOST_ZOOM))) if rng.random() < _ZOOMED else 1.0
    spare = STRIDE * margin * (zoom == 1)
    left = STRIDE * margin + rng.uniform(-spare, spare + width - width / zoom)
    top = horizon * (1 - 1 / zoom)
    box = np.array([left, top, left + width / zoom, top + height / zoom])

    def cut(image: np.ndarray, stride: int) -> Image.Image:
        columns = np.pad(np.arange(image.shape[1])[::way], margin * STRIDE // stride, "symmetric")
        wide = Image.fromarray(image.take(columns, 1))
        return wide.resize(image.shape[1::-1], BILINEAR, tuple(np.round(box / stride, 3)))

    return cut(frame, 1), [np.asarray(cut(mask.astype(np.float32), STRIDE)) for mask in masks]


def _outline(shape: tuple[int, int], horizon: float, rng: np.random.Generator) -> Image.Image:
    """The mask of something that stands on the floor: a wall, a box, a round thing or legs."""
    height, width = shape
    mask = Image.new("L", (width, height))
    draw, kind = ImageDraw.Draw(mask), rng.random()
    drop = (height - horizon) * rng.uniform(0.1, 1.15)
    foot, middle = horizon + drop, width * rng.uniform(0.15, 0.85)
    top = foot - drop * rng.uniform(0.3, 2.5)
    half = drop * rng.uniform(0.3, 1.2) + 2
    if kind < 0.08:
        draw.rectangle((0, 0, width, height), 255)
    elif kind < 0.25:
        slope = rng.normal(0, 0.25) * width
        draw.polygon([(0, 0), (width, 0), (width, foot + slope), (0, foot - slope)], 255)
    elif kind < 0.6:
        corner, (left, right) = rng.uniform(-half, half), foot - drop * rng.uniform(0, 0.2, 2)
        corners = [(-half, top), (half, top), (half, right), (corner, foot), (-half, left)]
        draw.polygon([(middle + x, y) for x, y in corners], 255)
    elif kind < 0.8:
        draw.ellipse((middle - half, top, middle + half, foot), 255)
    else:
        thickness = 2 + drop * rng.uniform(0.03, 0.15)
        for leg in middle - half, middle + half:
            draw.rectangle((leg, min(top, horizon), leg + thickness, foot), 255)
    return mask


def surface(donor: np.ndarray, horizon: float, rng: np.random.Generator) -> Image.Image:
    """A frame's worth of something that is not floor: a piece from above the horizon."""
    height, width, _ = donor.shape
    if horizon < STRIDE or rng.random() < 0.15:
        shades = rng.uniform(0, 255, 3) * rng.uniform(0.75, 1, (2, 2, 1))
        return Image.fromarray(shades.astype(np.uint8)).resize((width, height), BILINEAR)
    if rng.random() < _SHARP:
        rows = np.pad(np.arange(int(horizon)), (height, 0), "symmetric")
        return Image.fromarray(donor[rows[rng.integers(int(horizon)) :][:height]])
    tall = horizon * rng.uniform(0.15, 1)
    wide = min(tall * width / height * rng.uniform(0.7, 2), width)
    left, top = rng.uniform(0, width - wide), (horizon - tall) * rng.random() ** 0.5
    piece = (left, top, left + wide, top + tall)
    return Image.fromarray(donor).resize((width, height), BILINEAR, piece)


def floor_views(
    places: Places,
    camera: Camera,
    radius: float,
    count: int,
    repaint: float,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Frames, each with the shares [H / 4, W / 4, 3] of each cell: floor, not floor, and alike."""
    height, width, _ = places.frames.shape[1:]
    shape = height // STRIDE, width // STRIDE
    horizon = float(np.clip((camera.horizon + 1) * height / 2, 0, height))
    sky = centres(shape[0])[:, None] < camera.horizon - _ABOVE_HORIZON
    recent: deque[np.ndarray] = deque([np.zeros((0, 3))], _RECENT_VIEWS)
    for row in places.spread(count):
        floor = driven_over(places.path(row, PATH_METRES), camera, radius, shape)
        colours = np.asarray(Image.fromarray(places.frames[row]).reduce(STRIDE))
        if floor.any():
            recent.append(colours[floor][::3])
        alike = _alike(colours, floor, np.concatenate(recent)) & ~sky & ~floor
        picture, (floor, alike) = _reframed(places.frames[row], [floor, alike], horizon, rng)
        covered = np.zeros(shape)
        for _ in range(rng.choice(3, p=[0.5, 0.38, 0.12])):
            mask = _outline((height, width), horizon, rng)
            donor = places.frames[rng.integers(len(places))]
            picture.paste(surface(donor, horizon, rng), mask=mask)
            covered = np.maximum(covered, np.asarray(mask.reduce(STRIDE)) / 255)
        bare = 1 - covered
        labels = np.stack([floor * bare, np.maximum(covered, sky), alike * bare], -1)
        yield relight(np.asarray(picture), rng, repaint), labels.astype(np.float32)


def loss_weights(labels: np.ndarray, doubt: float) -> np.ndarray:
    """The weight for floor, and against it, of each cell of all the views' labels.

    Each row of the frame gets as much weight for floor as any other, and the unlabelled cells at
    each place in it get `doubt` times that, so that position tells the head nothing.
    """
    floor, other, alike = np.moveaxis(labels, -1, 0)
    usual = floor.mean(0)
    boost = np.minimum(usual.max() / np.maximum(usual.max(1, keepdims=True), 1e-6), 8)
    guess = doubt * boost * usual
    against = usual.max() * other + guess * (1 - floor - other - alike).clip(0)
    return np.stack([boost * floor + _ALIKE * guess * alike, against], -1) / usual.max()
