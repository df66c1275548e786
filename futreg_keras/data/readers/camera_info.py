"""What ROS's calibration says of a camera, in a `CameraInfo` message or a `camera_info.yaml`."""

import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from futreg_keras.body import Lens
from futreg_keras.data.lens import are_alike, widest

FILE_NAME = re.compile(r"(camera_info|ost)\.ya?ml", re.IGNORECASE)  # The calibrator writes ost.
FISHEYES, POLYNOMIALS = ("equidistant", "fisheye"), ("plumb_bob", "rational_polynomial", "radtan")
FISHEYE_TERMS, POLYNOMIAL_TERMS = 4, 14  # as OpenCV takes them
ASPECT_TOLERANCE = 0.02  # 848x480 passes for 16:9.
NEGLIGIBLE_SHIFT = 0.01  # in u or v: under a pixel of a whole frame
# A principal point's distance from the centre, as a share of the side. Between the first two, it
# is another resolution's if it is within the third of the centre of one of these.
USUALLY_OFF, NEVER_OFF, CENTRED = 0.05, 0.15, 0.02
RESOLUTIONS = np.array(
    [(320, 240), (640, 360), (640, 480), (800, 600), (848, 480), (960, 540), (1024, 768)]
    + [(1280, 720), (1280, 960), (1920, 1080)]
)


@dataclass(frozen=True)
class Calibration:
    """Pairs are (x, y), in the pixels of a picture of `size`. `projection` is ROS's P."""

    size: np.ndarray
    matrix: np.ndarray
    projection: np.ndarray
    model: str
    distortion: np.ndarray
    window: tuple[int, int, int, int] = (0, 0, 0, 0)  # ROS's region of interest: x, y and size

    def __post_init__(self) -> None:
        if not np.isfinite([*self.matrix.flat, *self.projection.flat, *self.distortion]).all():
            raise ValueError("the camera's calibration holds NaN or infinity")

    @classmethod
    def of_message(cls, info: Any) -> "Calibration":
        d, k, p = (info.D, info.K, info.P) if hasattr(info, "K") else (info.d, info.k, info.p)
        size, roi = np.array([info.width, info.height]), info.roi
        window = roi.x_offset, roi.y_offset, roi.width, roi.height
        return cls(size, k.reshape(3, 3), p.reshape(3, 4), info.distortion_model, d, window)

    @property
    def is_blank(self) -> bool:
        """An uncalibrated driver publishes zeros, or an identity matrix."""
        return bool(min(*self.size, *self.matrix.diagonal()[:2]) <= 1)

    def rectified(self) -> "Calibration":
        """That of the pictures from which ROS has already taken the distortion."""
        matrix = self.projection[:, :3] if self.projection[0, 0] > 1 else self.matrix
        return replace(self, matrix=matrix, model="", distortion=np.zeros(0))


def find_calibration(folder: Path) -> Path | None:
    files = sorted(path for path in folder.iterdir() if FILE_NAME.fullmatch(path.name))
    if len(files) > 1:
        raise ValueError(f"{files[0]} and {files[1].name} are both calibrations; keep one")
    return files[0] if files else None


def read_calibration(file: Path) -> Calibration:
    try:
        # Every value as text, since YAML 1.1 does not take 1e-05 for a number.
        stated = yaml.load(file.read_bytes(), yaml.BaseLoader) or {}
        matrix, distortion = (
            np.array(stated[key]["data"], float).ravel()
            for key in ("camera_matrix", "distortion_coefficients")
        )
        projection = np.array(stated.get("projection_matrix", {"data": [0] * 12})["data"], float)
        size = np.array([int(stated["image_width"]), int(stated["image_height"])])
        model = str(stated.get("distortion_model", "plumb_bob"))
        found = Calibration(size, matrix.reshape(3, 3), projection.reshape(3, 4), model, distortion)
        if found.is_blank:
            raise ValueError("its size or its camera_matrix is blank")
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{file} is not as ROS's camera calibrator writes it: {cause}") from error
    return found


def optics(
    calibration: Calibration, shape: tuple[int, ...], rotation: Rotation, quarter_turns: int
) -> tuple[dict[str, Any], list[str]]:
    """The field of view and any lens, under `Robot`'s names, and notes.

    `shape` is that of the upright frames. The last two arguments are as in `Lens`.
    """
    height, width = shape[:2]
    recorded = np.array([height, width] if quarter_turns % 2 else [width, height])
    corner, size = np.reshape(calibration.window, (2, 2))
    size = size if size.all() else calibration.size
    is_fisheye, distortion = _distortion(calibration)
    if misfit := _misfit(calibration, size, recorded):
        if is_fisheye or any(distortion):
            raise ValueError(
                f"{misfit}, so the lens's distortion cannot be taken out. Calibrate the camera at "
                "the resolution that it records, and give that camera_info.yaml"
            )
        return {}, [f"{misfit}, so it was not used"]
    focal = 2 * calibration.matrix.diagonal()[:2] / size
    centre = (2 * (calibration.matrix[:2, 2] - corner) + 1) / size - 1
    view = np.degrees(2 * np.arctan(1 / focal[quarter_turns % 2]))
    turn = rotation.as_rotvec()
    lens = Lens(width, height, view, focal, centre, distortion, is_fisheye, turn, quarter_turns)
    if are_alike(lens, None, NEGLIGIBLE_SHIFT):
        return {"field_of_view": round(float(view), 6)}, []
    lens = widest(lens)
    return {"field_of_view": lens.field_of_view, "lens": asdict(lens)}, []


def _distortion(calibration: Calibration) -> tuple[bool, np.ndarray]:
    model, terms = calibration.model.lower(), np.trim_zeros(calibration.distortion, "b")
    most = FISHEYE_TERMS if model in FISHEYES else POLYNOMIAL_TERMS * (model in POLYNOMIALS)
    if len(terms) > most:
        raise ValueError(
            f"the camera's distortion model, {model!r} with {len(terms)} terms, is not known. "
            "Calibrate it as plumb_bob, rational_polynomial or equidistant"
        )
    return model in FISHEYES, np.pad(terms, (0, (most or POLYNOMIAL_TERMS) - len(terms)))


def _misfit(calibration: Calibration, size: np.ndarray, recorded: np.ndarray) -> str:
    """Why the calibration is not of these pictures, if it is not."""
    if abs(size[0] / size[1] * recorded[1] / recorded[0] - 1) > ASPECT_TOLERANCE:
        sizes = "{}x{}, and the frames are {}x{}".format(*size, *recorded)
        return f"the camera's calibration is of the resolution {sizes}"
    centred_in = 2 * calibration.matrix[:2, 2] + 1
    off = np.abs(centred_in / calibration.size - 1).max() / 2
    off_others = np.abs(centred_in / RESOLUTIONS - 1).max(1) / 2
    if off > NEVER_OFF or (off > USUALLY_OFF and off_others.min() < CENTRED):
        sizes = "{:.0f}x{:.0f}, not of {}x{}".format(*centred_in, *calibration.size)
        return f"the calibration's principal point is the centre of a resolution of {sizes}"
    return ""
