"""Random rooms, seen twice by random cameras, with what each pixel truly shows.

They share nothing with the simulator's office, its props or its changes but the renderer.
"""

import colorsys
import io
from typing import NamedTuple

import cv2
import mujoco
import numpy as np
from PIL import Image, ImageDraw

from futreg_keras.pinhole import Camera, centres
from futreg_keras.poses import arc, compose

HEIGHT, WIDTH = 120, 160
SIDE, MATERIALS = 128, 9  # of a texture; the first is the floor's
LIGHT_CELL, LIGHT_SIDE = 0.03, 400
FLAT = 0.012  # metres; what is no higher is floor


class Box(NamedTuple):
    """A footprint, with half sizes. `underside` is above zero for what stands on legs."""

    x: float
    y: float
    yaw: float
    length: float
    width: float
    underside: float = 0.0
    top: float = 0.0

    def outside(self, x, y):
        cos, sin, x, y = np.cos(self.yaw), np.sin(self.yaw), x - self.x, y - self.y
        return np.maximum(abs(cos * x + sin * y) - self.length, abs(cos * y - sin * x) - self.width)

    def corners(self):
        signs = np.array([(1, 1, 0), (1, -1, 0), (-1, -1, 0), (-1, 1, 0)])
        return compose(self[:3], signs * (self.length, self.width, 0))[:, :2]


class View(NamedTuple):
    """Two frames, what the robot believes of them, and the truth of each pixel of the second."""

    key: np.ndarray
    frame: np.ndarray
    motion: np.ndarray
    camera: Camera
    floor: np.ndarray
    overhang: np.ndarray
    drop: np.ndarray
    inverse_depth: np.ndarray


def between(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def colour(rng):
    """Mostly the greys, whites and browns of buildings."""
    hue = rng.normal(0.09, 0.03) % 1 if rng.random() < 0.45 else rng.random()
    value = rng.uniform(0.08, 1) ** 0.6
    return np.array(colorsys.hsv_to_rgb(hue, 0.9 * rng.random() ** 2.2, value))


def noise(rng, rows, columns, channels=1):
    """Smooth noise that tiles."""
    cells = np.tile(rng.normal(size=(rows, columns, channels)).astype(np.float32), (3, 3, 1))
    field = cv2.resize(cells, (3 * SIDE, 3 * SIDE), interpolation=cv2.INTER_CUBIC)
    return field.reshape(3 * SIDE, 3 * SIDE, -1)[SIDE:-SIDE, SIDE:-SIDE]


def texture(rng):
    """Paint, carpet, tiles, planks or a heap of coloured shapes."""
    base, kind = colour(rng), rng.choice(5, p=[0.2, 0.22, 0.26, 0.17, 0.15])
    grain = sum(noise(rng, n, n) * rng.random() for n in rng.choice([4, 8, 16, 32, 64], 3))
    shade = grain * between(rng, *((0.002, 0.015) if kind == 0 else (0.01, 0.09)))
    if kind in (2, 3):
        tall, wide = rng.choice([16, 32, 64], 2) if kind == 2 else (rng.choice([8, 16]), 64)
        row, column = np.mgrid[:SIDE, :SIDE]
        column = (column + (row // tall) * rng.choice([0, 23])) % SIDE
        tiles = rng.uniform(-1, 1, (SIDE, SIDE, rng.choice([1, 3], p=[0.85, 0.15])))
        if rng.random() < 0.15:
            tiles = 2.0 * ((np.arange(SIDE)[:, None] + np.arange(SIDE)) % 2)[..., None] - 1
        seams = ((row % tall == 0) | (column % wide == 0))[..., None] * rng.normal(-0.15, 0.2)
        shade = shade + between(rng, 0.02, 0.35) * tiles[row // tall, column // wide] + seams
        shade = shade + (kind == 3) * 0.06 * noise(rng, 64, 4)
    if kind == 4:
        heap = Image.new("RGB", (SIDE, SIDE), tuple(np.uint8(255 * base)))
        draw, mix = ImageDraw.Draw(heap), rng.uniform(0.2, 1)
        for size in sorted(
            (between(rng, 2, 50) for _ in range(rng.integers(5, 150))), reverse=True
        ):
            at, paint = rng.uniform(-10, SIDE, 2), base + mix * (colour(rng) - base)
            shape = draw.rectangle if rng.random() < 0.6 else draw.ellipse
            shape([*at, *(at + size * rng.uniform(0.2, 1, 2))], tuple(np.uint8(255 * paint)))
        base = np.asarray(heap) / 255
    return np.uint8(255 * np.clip(base * (1 + shade), 0, 1))


class Room:
    """Walls, a floor that may end at a step down, rugs, and things of every size."""

    def __init__(self, rng, textures, kerbs):
        self.rng, self.geoms, self.solids, self.overhangs, self.sights = rng, [], [], [], []
        self.half = np.array([rng.uniform(2, 5.5), between(rng, 0.9, 4.5)])
        self.edge = rng.uniform(0.1, 0.7) * self.half[0] if rng.random() < 0.3 else np.inf
        self.rise, self.base = between(rng, 0.08, 0.45), 0  # The base is where things are put.
        self.polish = rng.uniform(0.1, 0.45) * (rng.random() < 0.5)
        self.mirrors = rng.random() < 0.4
        self._floor()
        for side in range(4):
            self._wall(side)
        for _ in range(int(self.half.prod() * rng.uniform(0.5, 2)) + 2):
            self.base = -self.rise * (self.edge < np.inf and rng.random() < 0.25)
            self._thing(rng.choice(6, p=[0.22, 0.22, 0.18, 0.27, 0.05, 0.06]))
        self.base = 0
        for _ in range(rng.integers(4) if kerbs else 0):
            self._kerb()
        self.model = mujoco.MjModel.from_xml_string(self._xml())
        for index, (start, rows) in enumerate(
            zip(self.model.tex_adr, self.model.tex_height, strict=True)
        ):
            if index != 1:  # which is the floor's again, as a cube
                picture = np.rot90(textures[rng.integers(len(textures))], rng.integers(4))
            faces = np.tile(picture.ravel(), rows // SIDE)
            self.model.tex_data[start : start + faces.size] = faces
        self.sun, self.contact = self._light_maps(more=3 * kerbs)

    def _look(self, like_floor=0.08):
        if self.rng.random() < like_floor:
            return f'material="m{self.rng.integers(2)}"'
        if self.rng.random() < 0.55:
            return f'material="m{self.rng.integers(2, MATERIALS)}"'
        return 'rgba="{} {} {} 1"'.format(*colour(self.rng))

    def _add(self, kind, at, size, z, look, tilt=0):
        x, y, yaw = at[:3]
        place = f'pos="{x} {y} {z + self.base}" euler="{yaw} {tilt} 0"'
        self.geoms.append(f'<geom type="{kind}" size="{" ".join(map(str, size))}" {place} {look}/>')

    def _block(self, box, look):
        size = box.length, box.width, (box.top - box.underside) / 2
        self._add("box", box, size, (box.top + box.underside) / 2, look)

    def _anywhere(self):
        x, y = self.rng.uniform(-1, 1, 2) * self.half
        yaw = self.rng.uniform(0, np.pi) if self.rng.random() < 0.6 else 0
        if self.base:
            return self.edge + 0.5 + abs(x) / 2, y, yaw
        return x if x < self.edge - 0.3 else -abs(x), y, yaw

    def _floor(self):
        rng, end = self.rng, min(self.edge, 6)
        self._block(Box(end - 6, 0, 0, 6, 6, -1), 'material="floor"')
        if end < 6:
            look, rise = self._look(0.7).replace("m1", "m0"), self.rise
            treads = rng.choice([1, 4], p=[0.85, 0.15])
            for n in range(1, treads + 1):
                length = 6 if n == treads else 0.28 * n
                self._block(Box(end, 0, 0, length, 6, -3, -rise * n), look)
        for layer in range(rng.choice([0, 1, 2, 4, 6])):
            length = between(rng, 0.15, 4)
            rug = Box(*self._anywhere(), between(rng, 0.05, 1), length, -0.01, 0.002 + layer / 700)
            if rug.corners()[:, 0].max() < self.edge:
                bright = colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.4, 1), rng.uniform(0.2, 1))
                dyed = 'rgba="{} {} {} 1"'.format(*bright) if rng.random() < 0.3 else None
                self._block(rug, dyed or self._look(0))
                self.sights.append(rug[:2])
        for _ in range(rng.integers(8)):  # lamps, for a polished floor to reflect
            self._block(Box(*self._anywhere(), 0.5, 0.15, 2.55, 2.6), 'material="lamp"')
        self._block(Box(0, 0, 0, 6, 6, 2.6, 2.7), 'material="ceiling"')

    def _wall(self, side):
        rng, yaw = self.rng, side * np.pi / 2
        foot, length = compose((0, 0, yaw), (self.half[side % 2], 0, 0)), self.half[1 - side % 2]
        pale = 'rgba="{} {} {} 1"'.format(*(0.25 * colour(rng) + rng.uniform(0.5, 0.75)))
        look = pale if rng.random() < 0.45 else self._look()
        self._add("box", foot, (2.8, length, 0.01), -0.1, look, np.pi / 2)
        if rng.random() < 0.55:
            self._block(Box(*foot, 0.018, length, -0.01, rng.uniform(0.04, 0.14)), self._look())
        for layer in range(rng.integers(int(4 * length) + 1)):  # doors, pictures and windows
            at, low = compose(foot, (0, rng.uniform(-length, length), 0)), rng.uniform(0.1, 1.2)
            low, high = (0, 2) if rng.random() < 0.5 else (low, low + rng.uniform(0.1, 1.2))
            size = (high - low) / 2, between(rng, 0.02, 0.7), 0.02 + layer / 500
            look = 'material="lamp"' if rng.random() < 0.12 else self._look()
            self._add("box", at, size, (low + high) / 2, look, np.pi / 2)
        self.sights += [compose(foot, (0, y, 0))[:2] for y in rng.uniform(-length, length, 2)]

    def _thing(self, kind):
        rng, at, look = self.rng, self._anywhere(), self._look()
        if kind == 0:  # a cupboard, a sofa or a partition, with things on its front
            sizes = between(rng, 0.03, 0.45), between(rng, 0.15, 0.9)
            self._block(box := Box(*at, *sizes, 0, between(rng, 0.25, 2)), look)
            for _ in range(rng.integers(4)):
                low, along = rng.uniform(0, box.top), rng.uniform(-0.5, 0.5) * box.width
                part = box.length + rng.uniform(0.003, 0.02), box.width * rng.uniform(0.1, 0.5)
                front = Box(*compose(at, (0, along, 0)), *part, low, low + between(rng, 0.02, 0.5))
                self._block(front, self._look())
        elif kind == 1:  # something low, often like the floor
            sizes = between(rng, 0.05, 0.3), between(rng, 0.06, 0.5)
            self._block(box := Box(*at, *sizes, 0, between(rng, 0.04, 0.35)), self._look(0.5))
        elif kind == 2:  # something round
            radius, height = between(rng, 0.04, 0.22), between(rng, 0.05, 0.35)
            shape, size = ("cylinder", (radius, height))
            if rng.random() < 0.5:
                shape, size = (
                    "ellipsoid",
                    (radius, radius * rng.uniform(0.7, 1), max(radius, height)),
                )
            self._add(shape, at, size, size[-1] * rng.uniform(0.6, 1), look)
            if rng.random() < 0.5:
                band = radius * rng.uniform(0.5, 1.03), height * rng.uniform(0.1, 0.5)
                self._add("cylinder", at, band, height * rng.uniform(0.5, 2), self._look())
            box = Box(*at, radius, radius)
        elif kind == 3:  # a bench, a chair or a table
            low = between(rng, 0.09, 0.3) if rng.random() < 0.55 else rng.uniform(0.3, 0.75)
            sizes = between(rng, 0.12, 0.45), between(rng, 0.18, 0.9)
            self._block(box := Box(*at, *sizes, low, low + between(rng, 0.015, 0.25)), look)
            self.overhangs += [box] * (not self.base)
            leg, look = between(rng, 0.005, 0.03), self._look()
            panels, shape = rng.random() < 0.2, rng.choice(["box", "cylinder"])
            for x, y in box._replace(length=box.length - leg, width=box.width - leg).corners():
                self._add(
                    shape, (x, y, at[2]), (leg, leg, low / 2)[shape != "box" :], low / 2, look
                )
            for side in (-1, 1) * panels:
                end = compose(at, (0, side * (box.width - leg), 0))
                self._block(Box(*end, box.length, leg, 0, low), look)
        elif kind == 4:  # a pole
            radius = between(rng, 0.005, 0.05)
            self._add("cylinder", at, (radius, 0.6), rng.uniform(-0.3, 0.6), look)
            box = Box(*at, radius, radius)
        else:
            self._person(at, look)
            box = Box(*at, 0.15, 0.2)
        for _ in range(rng.integers(7) * (kind in (0, 3) and box.top > 0.4)):  # clutter on top
            on = compose(at, (*rng.uniform(-0.8, 0.8, 2) * box[3:5], rng.normal(0, 0.5)))
            sizes = (between(rng, 0.02, 0.2) for _ in range(2))
            self._block(Box(*on, *sizes, box.top, box.top + between(rng, 0.01, 0.4)), self._look(0))
        if not self.base:
            self.solids.append(box)
            self.sights += [at[:2]] * (1 + (kind in (1, 3)))

    def _kerb(self):
        """Something long and low, or the stripe on the floor that looks just like it."""
        rng, at = self.rng, self._anywhere()
        top = between(rng, 0.035, 0.2) if rng.random() < 0.7 else FLAT - 0.001
        box = Box(*at, between(rng, 0.015, 0.2), between(rng, 0.4, 5), 0, top)
        if box.corners()[:, 0].max() < self.edge:
            self._block(box, self._look())
            self.solids += [box] * (top > FLAT)
            self.sights += [compose(at, (0, y, 0))[:2] for y in rng.uniform(-0.4, 0.4, 4)]

    def _person(self, at, look):
        rng, shoes = self.rng, self._look()
        for side in -1, 1:
            leg = compose(at, (rng.normal(0, 0.06), side * rng.uniform(0.07, 0.14), 0))
            self._add("capsule", leg, (rng.uniform(0.04, 0.075), 0.4), 0.47, look)
            self._add("ellipsoid", compose(leg, (0.05, 0, 0)), (0.14, 0.055, 0.06), 0.02, shoes)
        self._add("ellipsoid", at, (0.14, 0.22, 0.45), 1.2, self._look())

    def _xml(self):
        rng, assets, lights = self.rng, [], []
        for index in range(MATERIALS):
            kind = "2d" if index == 0 or index > MATERIALS // 2 else "cube"
            repeat = between(rng, 0.7, 5)
            mapping = f'texture="t{index}" texuniform="true" texrepeat="{repeat} {repeat}"'
            mapping = mapping if kind == "2d" else f'texture="t{index}"'
            size = f'width="{SIDE}" height="{SIDE}"'
            assets.append(f'<texture name="t{index}" type="{kind}" builtin="flat" {size}/>')
            assets.append(f'<material name="m{index}" {mapping} specular="0"/>')
            if index == 0:
                shine = f'reflectance="{self.polish * self.mirrors}" specular="0"'
                assets.append(f'<material name="floor" {mapping} {shine}/>')
        contrast = rng.uniform(0.1, 0.6)
        for azimuth in rng.uniform(0, 2 * np.pi, 2):
            diffuse, ambient = (f"{level} " * 3 for level in (contrast, 0.5 - contrast / 2))
            way = f"{np.cos(azimuth)} {np.sin(azimuth)} {-between(rng, 0.3, 2)}"
            shade = f'diffuse="{diffuse}" ambient="{ambient}" specular="0 0 0" castshadow="false"'
            lights.append(f'<light directional="true" dir="{way}" {shade}/>')
        first = len(self.geoms)
        self._person((0, 0, 0), self._look())
        return f"""<mujoco><compiler angle="radian" eulerseq="zyx"/><statistic extent="1"/>
          <visual><headlight active="0"/><map znear="0.03" zfar="30"/>
            <global offwidth="{WIDTH}" offheight="{HEIGHT}"/>
            <quality numslices="12" numstacks="6" numquads="1" offsamples="0" shadowsize="0"/>
          </visual><default><geom contype="0" conaffinity="0"/></default>
          <asset>{"".join(assets)}<material name="lamp" emission="3"/>
            <material name="ceiling" emission="{rng.uniform(0, 0.4)}" rgba=".8 .8 .8 1"/></asset>
          <worldbody><camera/>{"".join(lights + self.geoms[:first])}
            <body mocap="true">{"".join(self.geoms[first:])}</body></worldbody></mujoco>"""

    def _light_maps(self, more):
        """From above: the log of the gain of sun and shadow, and of the dark round things' feet."""
        rng = self.rng
        sun, contact = np.zeros((2, LIGHT_SIDE, LIGHT_SIDE), np.float32)

        def fill(image, box, value):
            cv2.fillPoly(image, [np.int32(box.corners() / LIGHT_CELL + LIGHT_SIDE / 2)], value)

        for _ in range(rng.choice([0, 0, 2, 5, 9]) + more):
            patch = Box(*self._anywhere(), between(rng, 0.05, 0.7), between(rng, 0.2, 6))
            fill(sun, patch, rng.choice([-1, 1]) * rng.uniform(0.25, 1))
            self.sights.append(patch[:2])
        sun = cv2.GaussianBlur(sun, None, between(rng, 0.3, 3))
        glow = rng.normal(0, rng.uniform(0, 0.25), (9, 9)).astype(np.float32)
        sun += cv2.resize(glow, sun.shape, interpolation=cv2.INTER_CUBIC)
        depth = -rng.uniform(0.1, 0.9) * (rng.random() < 0.65)
        contact += depth
        fill(contact, Box(0, 0, 0, *self.half), 0)
        for box in self.solids:
            fill(contact, box, depth)
        return sun, cv2.GaussianBlur(contact, None, between(rng, 0.4, 5))

    def is_free(self, x, y):
        inside = (abs(np.array([x, y])) < self.half - 0.12).all() and x < self.edge - 0.05
        return inside and all(box.outside(x, y) > 0.08 for box in self.solids)


def random_camera(rng):
    height = between(rng, 0.1, 0.5) if rng.random() < 0.8 else rng.uniform(0.5, 1.5)
    view = rng.uniform(48, 78) if rng.random() < 0.6 else rng.uniform(78, 118)
    pitch = rng.normal(0, 2) if rng.random() < 0.5 else rng.uniform(0, view / 3.5)
    return Camera(height, rng.uniform(-0.08, 0.12), pitch, view, WIDTH / HEIGHT)


def random_step(rng, on_the_spot):
    """A step, and what odometry makes of it, which now and then is far out."""
    turn = np.clip(rng.normal(0, 0.25), -0.6, 0.6) * (rng.random() < 0.75)
    step = arc(rng.uniform(0.03, 0.36), turn)
    if rng.random() < on_the_spot:
        step = arc(0, rng.uniform(-0.6, 0.6))
    doubt = rng.uniform(0.2, 1.2) if rng.random() < 0.92 else 5
    return step, step * (1 + rng.normal(0, 0.05 * doubt, 3)) + (0, 0, rng.normal(0, 0.015 * doubt))


class Optics:
    """One camera's faults, which two frames share."""

    def __init__(self, rng):
        self.rng, harsh = rng, rng.random() ** 1.5
        u, v = np.meshgrid(centres(WIDTH), centres(HEIGHT))
        cast = np.exp(rng.normal(0, 0.16) * np.array([1, 0, -1]) + rng.normal(0, 0.04, 3))
        self.gain = np.float32(
            (1 - 0.35 * harsh * rng.random() * (u * u + v * v))[..., None] * cast
        )
        self.blur, self.noise = 0.2 + 1.7 * harsh * rng.random(), 1 + 9 * harsh * rng.random()
        self.saturation, self.gamma = rng.uniform(1 - 0.7 * harsh, 1.2), between(rng, 0.75, 1.4)
        self.quality, self.level = int(95 - 70 * harsh * rng.random()), rng.uniform(80, 185)
        self.sharpening = rng.uniform(0, 1.5) * (rng.random() < 0.3)
        self.is_perfect = rng.random() < 0.08

    def expose(self, light):
        if self.is_perfect:
            return np.uint8(light.clip(0, 255))
        mix = np.float32(self.saturation * np.eye(3) + (1 - self.saturation) / 3)
        light = cv2.pow(cv2.transform(light, mix).clip(0) * self.gain, self.gamma)
        light *= self.level * self.rng.normal(1, 0.04) / (light.mean() + 1e-3)
        light = cv2.GaussianBlur(light, None, self.blur)
        light += self.noise * self.rng.standard_normal(light.shape, np.float32)
        light += self.sharpening * (light - cv2.blur(light, (3, 3)))
        picture = Image.fromarray(np.uint8(light.clip(0, 255)))
        picture.save(file := io.BytesIO(), "JPEG", quality=self.quality)
        return np.array(Image.open(file))


class Photographer:
    """Takes a room's views. Close it before the next is made."""

    def __init__(self, room):
        self.room, self.rng, self.data = room, room.rng, mujoco.MjData(room.model)
        self.renderer = mujoco.Renderer(room.model, HEIGHT, WIDTH, max_geom=1000)
        self.slant = self.rng.normal(0, 0.7, 2)
        u, v = np.meshgrid(centres(WIDTH), centres(HEIGHT))
        self.pixels = np.stack([u, v, 1 + 0 * u], -1)

    def view(self):
        """Mostly of something worth seeing, from within a few steps of it; None if that failed."""
        rng, room, camera = self.rng, self.room, random_camera(self.rng)
        at_edge = room.edge < np.inf and rng.random() < 0.5
        step, odometry = random_step(rng, on_the_spot=0.05 if at_edge else 0.33)
        blind = min(camera.floor_depth(1.0), 2)
        for _ in range(30):
            sight, yaw = room.sights[rng.integers(len(room.sights))], rng.uniform(-np.pi, np.pi)
            away = blind * rng.uniform(0, 1) + between(rng, 0.2, 2.5)
            if at_edge:
                sight, yaw = (room.edge, rng.uniform(-1, 1) * room.half[1]), rng.normal(0, 0.5)
                away = blind * rng.uniform(0.3, 1.2) + between(rng, 0.05, 0.9)
            after = compose((*sight, yaw), (-away, 0, rng.normal(0, 0.3)))
            before = compose(after, compose((0, 0, -step[2]), (-step[0], -step[1], 0)))
            if room.is_free(*after[:2]) and room.is_free(*before[:2]):
                break
        else:
            return None
        true = camera._replace(height=camera.height * rng.normal(1, 0.03))
        tilt, roll, optics = rng.normal(0, 1), rng.normal(0, 0.012), Optics(rng)
        pitches = camera.pitch + tilt + rng.normal(0, 0.3, 2)
        self._put_person((50, 0, 0))
        key, *_ = self._draw(before, true._replace(pitch=pitches[0]), roll)
        if rng.random() < 0.05:
            place = rng.uniform(0.3, 1.2), rng.normal(0, 0.15), rng.uniform(0, 7)
            self._put_person(compose(after, place))
        light, (x, y, z), depth = self._draw(after, true._replace(pitch=pitches[1]), roll)
        overhang = np.zeros(z.shape, bool)
        for box in room.overhangs:
            if box.outside(*after[:2]) < 3:
                within = (z > box.underside - 0.003) & (z < box.top + 0.003)
                overhang[within] |= box.outside(x[within], y[within]) < 0.004
        floor = (abs(z) < FLAT) & (x < room.edge + FLAT)
        images = [key, light, *np.float32([floor, overhang, z < -FLAT, 1 / depth])]
        if camera.field_of_view > 85 and rng.random() < 0.35:
            images = self._barrelled(images, rng.uniform(0.1, 0.6))
        *masks, inverse_depth = images[2:]
        frames, masks = map(optics.expose, images[:2]), (mask > 0.5 for mask in masks)
        return View(*frames, np.float32(odometry), camera, *masks, inverse_depth)

    def _barrelled(self, images, strength):
        """As through a wide lens that nobody calibrated."""
        u, v, _ = cv2.split(self.pixels)
        scale = (1 + strength * (u * u + (v * HEIGHT / WIDTH) ** 2)) / (1 + strength)
        sources = (u * scale + 1) * WIDTH / 2 - 0.5, (v * scale + 1) * HEIGHT / 2 - 0.5
        return [
            cv2.remap(one, *sources, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for one in images
        ]

    def _put_person(self, pose):
        self.data.mocap_pos[0] = *pose[:2], 0
        self.data.mocap_quat[0] = np.cos(pose[2] / 2), 0, 0, np.sin(pose[2] / 2)
        mujoco.mj_kinematics(self.room.model, self.data)
        mujoco.mj_camlight(self.room.model, self.data)

    def _draw(self, pose, camera, roll):
        """The light, the place in the room and the depth of each pixel."""
        room, renderer, (cos, sin) = self.room, self.renderer, camera.tilt
        ahead, up = np.array([np.cos(pose[2]), np.sin(pose[2]), 0]), np.array([0, 0, 1])
        right, top = np.cross(ahead, up), sin * ahead + cos * up
        right, top = np.array([right + roll * top, top - roll * right]) / np.hypot(1, roll)
        lens = camera.ahead * ahead + (*pose[:2], camera.height)
        self.data.cam_xpos[0] = lens
        self.data.cam_xmat[0] = np.transpose([right, top, np.cross(right, top)]).ravel()
        renderer.update_scene(self.data, 0)
        for eye in renderer.scene.camera:
            eye.frustum_width = half = eye.frustum_near * camera.spread
            eye.frustum_bottom, eye.frustum_top = -half / camera.aspect, half / camera.aspect
        light, buffer = np.float32(renderer.render()), np.empty((HEIGHT, WIDTH), np.float32)
        mujoco.mjr_readPixels(None, buffer, renderer._rect, renderer._mjr_context)
        near, far = eye.frustum_near, eye.frustum_far
        depth = near * far / (near + buffer[::-1] * (far - near))  # The buffer is reversed.

        axes = [right * camera.spread, -top * camera.spread / camera.aspect, np.cross(top, right)]
        rays = cv2.split(cv2.transform(self.pixels, np.float32(axes).T))
        x, y, z = (np.float32(start) + ray * depth for start, ray in zip(lens, rays, strict=True))

        def from_above(image, x, y):
            where = (np.float32(one / LIGHT_CELL + LIGHT_SIDE / 2) for one in (x, y))
            return cv2.remap(image, *where, cv2.INTER_LINEAR)

        gain = from_above(room.sun, x + self.slant[0] * z, y + self.slant[1] * z)
        gain += from_above(room.contact, x, y) * np.exp(-abs(z) / 0.15)
        light *= np.exp(gain)[..., None]
        if room.polish and not room.mirrors:
            light = self._polished(light, abs(z) < FLAT)
        return light, (x, y, z), depth

    def _polished(self, light, floor):
        """A real floor's smeared reflection: each column mirrored where its floor ends."""
        rows, columns = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)
        feet = np.maximum.accumulate(rows * ~floor)
        mirrored = cv2.remap(light, columns, (2 * feet - rows).clip(0), cv2.INTER_NEAREST)
        shine = np.float32(self.room.polish * 1.3 * floor * np.exp((feet - rows) / HEIGHT))
        return light + shine[..., None] * (cv2.blur(mirrored, (3, 9)) - light)


def random_views(seed, kerbs, views_per_room=24):
    """Views without end. With `kerbs`, rooms also have long low things, stripes and more shade."""
    rng = np.random.default_rng(seed)
    textures = [texture(rng) for _ in range(100)]
    while True:
        for index in rng.integers(len(textures), size=3):
            textures[index] = texture(rng)
        photographer = Photographer(Room(rng, textures, kerbs))
        with photographer.renderer:
            views = [photographer.view() for _ in range(views_per_room)]
        yield from filter(None, views)
