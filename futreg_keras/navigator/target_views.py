"""Where each target is in a frame, learned from nothing but where its demonstrations ended.

Scaling a frame about the horizon shows the same floor with everything on it nearer or further, so
a few demonstrations give views at any distance, in any column and before any background.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from futreg_keras.data.run import Run
from futreg_keras.navigator.places import Places, relight, repainted
from futreg_keras.pinhole import Camera, centres
from futreg_keras.poses import compose, relative

STRIDE = 8
TARGET = 3  # The channel of the labels that numbers the target; -1 until a trainer does so.
_DETOUR = 0.15  # metres off the straight way, from which on something may hide the target
_HALF_WIDTH, _HEIGHT = 0.2, 0.6  # of the space in which a target is looked for
_NEAREST, _FURTHEST = 0.8, 4.5  # a share of the stopping distance, and metres
_MOVED, _HALF_HIDDEN, _DECOYS = 0.75, 0.35, 0.2  # shares of the views
_CUTS = 0.5, 0.33, 0.17  # the shares of tight cut-outs, strips and whole frames
_CUT_WIDTHS, _CUT_HEIGHTS = ((0.4, 0.9), (0.6, 2.5), (99, 99)), (0.3, 0.7)  # half widths; metres
_WHOLE_BEYOND = 0.6  # metres; a nearer target overflows the frame, and is shrunk less
_MOST_ZOOM = 4
_SHARP = 0.4  # the share of pasted surfaces that are not enlarged


class Demonstrations(Places):
    """The frames that lead without a break to the end of a run, and the goal as seen from each."""

    def __init__(self, runs: Sequence[Run], camera: Camera, stop_distance: float) -> None:
        super().__init__([run.cut(run.segments()[-1].start, len(run)) for run in runs])
        self.stop_distance = stop_distance
        ends = compose(self.poses[self.ends - 1], (stop_distance, 0, 0))
        self.goals = relative(self.poses, ends)[:, :2]
        self.columns, self.depths = camera.project(*self.goals.T)[0], camera.depth(self.goals[:, 0])

    def may_be_hidden(self, row: int) -> bool:
        """Whether the robot went round something on its way from here."""
        path, (x, y) = self.path(row, np.inf), self.goals[row] / np.hypot(*self.goals[row])
        return bool(abs(path @ (-y, x)).max() > _DETOUR + 0.05 * np.hypot(*self.goals[row]))


def _labels(
    camera: Camera, shape: tuple[int, int], u: float, depth: float, hidden: bool
) -> np.ndarray:
    """For each cell: its prior of showing the target, and the offset in u. The rest are the same
    for all cells: the log depth, the target, and whether the target may be out of sight."""
    offsets = u - centres(shape[1])
    across = abs(offsets) / (_HALF_WIDTH / (depth * camera.spread) + 3 / shape[1])
    rise = (
        camera.height - (centres(shape[0]) - camera.horizon) * depth * camera.spread / camera.aspect
    )
    slack = 2 / shape[0] * depth * camera.spread / camera.aspect
    upright = (rise > -0.05 - slack) & (rise < _HEIGHT + slack)
    prior = upright[:, None] * (across < 1.3) * np.exp(-2 * across**2)
    parts = [prior, offsets, np.log(depth), -1, hidden or abs(u) > 1]
    return np.stack(np.broadcast_arrays(*parts), -1).astype(np.float32)


def _cut_out(
    camera: Camera, size: tuple[int, int], u: float, depth: float, rng: np.random.Generator
) -> np.ndarray:
    """A box of pixels round the target. A tight one leaves no background to be known by."""
    (width, height), kind = size, rng.choice(3, p=_CUTS)
    scale = 1 / (depth * camera.spread)
    reach = rng.uniform(*_CUT_WIDTHS[kind], 2) * (_HALF_WIDTH * scale + 0.1)
    left, right = (u + 1 + reach * (-1, 1)) * width / 2
    rise = rng.uniform(*_CUT_HEIGHTS) - camera.height
    top = (camera.horizon + 1) * height / 2 - rise * scale * width / 2
    return np.array([left, 0 if kind else top, right, height])


def _screen(
    camera: Camera, size: tuple[int, int], u: float, depth: float, rng: np.random.Generator
) -> Image.Image:
    """The mask of something nearer than the target, which hides one side of it, or its foot."""
    (width, height), scale = size, size[0] / 2 / (depth * camera.spread)  # pixels to a metre there
    horizon, middle = (camera.horizon + 1) * height / 2, (u + 1) * width / 2
    foot = horizon + camera.height * scale / rng.uniform(0.4, 0.9)
    left, top = middle + rng.uniform(-0.03, 0.1) * scale, horizon * rng.random()
    if rng.random() < 0.5:
        left = middle - rng.uniform(0.1, 0.4) * scale
        top = horizon + (camera.height - rng.uniform(0.08, 0.24)) * scale
    mask = Image.new("L", size)
    mask.paste(255, (int(left), int(top), int(left + rng.uniform(0.3, 0.8) * scale), int(foot)))
    return mask


def _surface(donor: np.ndarray, horizon: float, rng: np.random.Generator) -> Image.Image:
    """A frame's worth of something that may hide a target: a piece from above the horizon."""
    height, width, _ = donor.shape
    if horizon < STRIDE or rng.random() < 0.15:
        shades = rng.uniform(0, 255, 3) * rng.uniform(0.75, 1, (2, 2, 1))
        return Image.fromarray(shades.astype(np.uint8)).resize((width, height), Image.BILINEAR)
    if rng.random() < _SHARP:
        rows = np.pad(np.arange(int(horizon)), (height, 0), "symmetric")
        return Image.fromarray(donor[rows[rng.integers(int(horizon)) :][:height]])
    tall = horizon * rng.uniform(0.15, 1)
    wide = min(tall * width / height * rng.uniform(0.7, 2), width)
    left, top = rng.uniform(0, width - wide), (horizon - tall) * rng.random() ** 0.5
    piece = (left, top, left + wide, top + tall)
    return Image.fromarray(donor).resize((width, height), Image.BILINEAR, piece)


def _add_decoy(
    picture: Image.Image, shown: Demonstrations, camera: Camera, rng: np.random.Generator
) -> None:
    """A long stripe in one of the target's colours: a rug, a kerb or a trouser leg, say."""
    size, last = np.array(picture.size), shown.frames[rng.choice(shown.ends) - 1]
    foot = camera.project(shown.stop_distance, 0)[1] - camera.horizon
    row = camera.horizon + foot * (1 - rng.uniform(0.05, 0.25) / camera.height)
    colour = last[int(np.clip(row + 1, 0, 1.99) * size[1] / 2), size[0] // 2] * rng.uniform(
        0.6, 1.1
    )
    middle, slant = size * rng.uniform((0, 0.55), 1), rng.normal(0, 0.2)
    way = np.array([1, slant] if rng.random() < 0.6 else [slant / 3, 1]) * 2 * size.max()
    paint, width = (
        tuple(np.uint8(colour.clip(0, 255)).tolist()),
        int(size[1] * rng.uniform(0.05, 0.4)),
    )
    ImageDraw.Draw(picture).line([*(middle - way), *(middle + way)], paint, width)


def _moved(
    picture: Image.Image,
    u: float,
    new_u: float,
    zoom: float,
    box: np.ndarray,
    horizon: float,
    rng: np.random.Generator,
) -> Image.Image:
    """What is within a `box` of the picture, moved from `u` to `new_u` and scaled.

    It is also made wider or narrower, as a thing seen from another side would be.
    """
    width, mask = picture.width, Image.new("L", picture.size)
    mask.paste(255, tuple(box.astype(int).tolist()))
    # The transform does not smooth what it shrinks.
    picture = picture.filter(ImageFilter.BoxBlur(max(float(0.35 / zoom - 0.4), 0)))
    picture.putalpha(mask.filter(ImageFilter.BoxBlur(1)))
    across = zoom * np.exp(rng.uniform(-0.4, 0.25))
    x, y = (u + 1 - (new_u + 1) / across) * width / 2, horizon * (1 - 1 / zoom) + rng.normal(0, 1)
    move = (1 / across, 0, x, 0, 1 / zoom, y)
    return picture.transform(picture.size, Image.Transform.AFFINE, move, Image.Resampling.BILINEAR)


def target_views(
    shown: Demonstrations,
    backgrounds: Places,
    camera: Camera,
    count: int,
    repaint: float,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Frames of one target's demonstrations, scaled, slid and mirrored, each with its labels."""
    height, width, _ = shown.frames.shape[1:]
    shape, horizon = (height // STRIDE, width // STRIDE), (camera.horizon + 1) * height / 2
    in_view = (abs(shown.columns) < 1) & (shown.depths > 0.05)
    for row in shown.spread(count, np.where(in_view, 1 + 0.7 / shown.depths.clip(0.3), 0.5)):
        picture = Image.fromarray(shown.frames[row])
        u, depth = shown.columns[row], max(shown.depths[row], 0.05)
        hidden = shown.may_be_hidden(row)
        if in_view[row] and rng.random() < _MOVED:
            nearest = camera.depth(_NEAREST * shown.stop_distance)
            further = np.exp(rng.uniform(-0.6, 1.4 if depth > _WHOLE_BEYOND else 0.8))
            new_depth = np.clip(depth * further, nearest, _FURTHEST)
            new_u, zoom = rng.uniform(-1, 1), depth / new_depth
            box = _cut_out(camera, picture.size, u, depth, rng)
            piece = _moved(picture, u, new_u, zoom, box, horizon, rng)
            picture = Image.fromarray(backgrounds.frames[rng.integers(len(backgrounds))])
            if rng.random() < _DECOYS:
                _add_decoy(picture, shown, camera, rng)
            picture.paste(piece, mask=piece)
            u, depth = new_u, new_depth
        if in_view[row] and depth > 2 * shown.stop_distance and rng.random() < _HALF_HIDDEN:
            mask = _screen(camera, picture.size, u, depth, rng)
            donor = backgrounds.frames[rng.integers(len(backgrounds))]
            picture.paste(_surface(donor, horizon, rng), mask=mask)
        way = rng.choice([-1, 1])
        labels = _labels(camera, shape, way * u, depth, hidden)
        yield relight(np.asarray(picture)[:, ::way], rng, repaint), labels


def other_views(
    places: Places, count: int, repaint: float, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Frames of exploration, which mostly show no target. Some are enlarged, as if from nearer."""
    height, width, _ = places.frames.shape[1:]
    labels = np.zeros((height // STRIDE, width // STRIDE, 5), np.float32)
    labels[..., TARGET] = -1
    for row in places.spread(count):
        share = rng.choice([1, _MOST_ZOOM ** -rng.random()])
        left, top = (1 - share) * width * rng.random(), (1 - share) * height / 2
        piece = (left, top, left + share * width, top + share * height)
        frame = Image.fromarray(places.frames[row]).resize((width, height), Image.BILINEAR, piece)
        yield relight(np.asarray(frame)[:, :: rng.choice([-1, 1])], rng, repaint), labels


def camera_views(
    places: Places, count: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Frames, and one for each that is upside down or has red and blue swapped.

    Some are repainted as another room, of which nobody could tell that its colours are swapped.
    """
    for row in places.spread(count):
        frame = places.frames[row][:, :: rng.choice([-1, 1])]
        upside_down, swapped, elsewhere = rng.random(3) < (0.15, 0.55, 0.5)
        frame = frame[:: -1 if upside_down else 1, :, :: -1 if swapped else 1]
        frame = repainted(frame, rng, times=3) if elsewhere else frame
        yield relight(frame, rng, 0), np.float32([upside_down or (swapped and not elsewhere)])
