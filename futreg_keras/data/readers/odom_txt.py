"""The paper's authors' layout: `frame000000.jpg`, ... and nine lines of odometry a frame."""

import re
from pathlib import Path

import numpy as np

from futreg_keras.data.readers.camera_info import Calibration
from futreg_keras.data.readers.frames import Size, numbered_images, run_of_images
from futreg_keras.data.run import Run
from futreg_keras.poses import wrap

LINES_PER_FRAME = 9
FIELDS = {1: "x", 2: "y", 7: "the quaternion's z", 8: "the quaternion's w"}  # By line, from 0.


def read_odom_txt(file: Path, size: Size, calibration: Calibration | None) -> Run:
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    if not re.search(r"^\s*x\s*:", text, re.MULTILINE):
        raise ValueError(
            "it is not UTF-8 text with nine `key: value` lines a frame. For any other list of "
            "poses, such as a TUM or KITTI trajectory, write a poses.csv with image, x, y and yaw"
        )
    # `rostopic echo` puts "---" between messages.
    lines = [line for line in enumerate(text.splitlines(), 1) if line[1].strip(" \t-")]
    if len(lines) % LINES_PER_FRAME:
        raise ValueError(f"its {len(lines)} lines are not nine for each frame; is it truncated?")
    values = []
    for index, (number, line) in enumerate(lines):
        if field := FIELDS.get(index % LINES_PER_FRAME):
            try:
                values.append(float(line.partition(":")[2]))
            except ValueError:
                raise ValueError(f"line {number} should give {field}, but is {line!r}") from None
    x, y, z, w = np.reshape(values, (-1, 4)).T
    if len(bad := np.flatnonzero((np.hypot(z, w) < 0.95) | (np.hypot(z, w) > 1.01))):
        raise ValueError(f"frame {bad[0]}: z and w are not those of a level robot's quaternion")
    folder = file.parent / "rgb" if (file.parent / "rgb").is_dir() else file.parent
    images = numbered_images(folder, "frame", 6, len(x))
    return run_of_images(
        images, size, calibration, np.stack([x, y, wrap(2 * np.arctan2(z, w))], -1)
    )
