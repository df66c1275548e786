"""The paper's authors' layout: `frame000000.jpg`, ... and nine lines of odometry a frame."""

from pathlib import Path

import numpy as np

from futreg_keras.data.readers.frames import Size, load_images, numbered_images
from futreg_keras.data.run import Run
from futreg_keras.poses import wrap

LINES_PER_FRAME = 9
FIELDS = {1: "x", 2: "y", 7: "the quaternion's z", 8: "the quaternion's w"}  # By line, from 0.


def read_odom_txt(file: Path, size: Size) -> Run:
    text = file.read_text(encoding="utf-8-sig")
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
    if len(bad := np.flatnonzero(np.abs(np.hypot(z, w) - 1) > 0.2)):
        raise ValueError(f"frame {bad[0]}: z and w are not those of a level robot's quaternion")
    folder = file.parent / "rgb" if (file.parent / "rgb").is_dir() else file.parent
    images = load_images(numbered_images(folder, "frame", 6, len(x)), size)
    return Run(poses=np.stack([x, y, wrap(2 * np.arctan2(z, w))], -1), **images)
