"""The pixels of ROS image messages, and of image files, as RGB arrays."""

import io
import re
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, ImageOps

MAX_PIXELS = 40_000_000
FILE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
# OpenCV's names carry no colour order; its convention is blue first.
ALIASES = {
    "8uc1": "mono8",
    "8uc3": "bgr8",
    "8uc4": "bgra8",
    "yuv422": "uyvy",
    "yuv422_yuy2": "yuyv",
}
PLAIN = re.compile(r"(mono|rgba?|bgra?|bayer_(?:rggb|bggr|gbrg|grbg))(8|16)")


def format_of(image: Any) -> str:
    """A raw image's `encoding`, or a compressed one's `format`."""
    return image.format if hasattr(image, "format") else image.encoding


def is_depth(encoding: str) -> bool:
    """Whether an image of this encoding or format holds distances."""
    return bool(re.search("16uc1|16sc1|32fc1|64fc1|depth", encoding.lower()))


def message_samples(image: Any, shortest_side: int | None = None) -> np.ndarray:
    """The RGB samples, of 8 or 16 bits, in a `sensor_msgs/Image` or a `CompressedImage`."""
    if hasattr(image, "format"):
        return _compressed(image.data, image.format, shortest_side)
    return _raw(image)


def eight_bits(samples: np.ndarray) -> tuple[np.ndarray, int]:
    """The highest 8 bits in use, and how many are: cameras put 10, 12 or 14 in 16-bit words."""
    if samples.dtype == np.uint8:
        return samples, 8
    bits = next((bits for bits in (10, 12, 14) if samples.max() < 2**bits), 16)
    return (samples >> bits - 8).astype(np.uint8), bits


def _raw(image: Any) -> np.ndarray:
    height, width, encoding, step = image.height, image.width, image.encoding, image.step
    check_size(height, width)
    name = ALIASES.get(encoding.lower(), encoding.lower())

    def rows(count: int, length: int) -> np.ndarray:
        buffer = np.frombuffer(image.data, np.uint8)
        stride = step or length  # Hand-written publishers often leave `step` unset.
        if stride < length or buffer.size != count * stride:
            raise ValueError(
                f"damaged image: {buffer.size} bytes with step {step} "
                f"do not make {width}x{height} pixels of {encoding}"
            )
        return np.ascontiguousarray(buffer.reshape(count, stride)[:, :length])

    if plain := PLAIN.fullmatch(name):
        layout, depth = plain[1], int(plain[2]) // 8
        channels = len(layout) if layout[:3] in ("rgb", "bgr") else 1
        dtype = f"{'>' if image.is_bigendian else '<'}u{depth}"
        pixels = rows(height, width * channels * depth).view(dtype).reshape(height, width, channels)
        if layout.startswith("bayer"):
            return _demosaic(pixels[..., 0], layout[-4:])
        return pixels.take([0, 0, 0] if channels == 1 else [layout.index(c) for c in "rgb"], -1)
    if name in ("uyvy", "yuyv") and width % 2 == 0:
        packed = rows(height, 2 * width)
        u, v = (packed[:, name.index(part) :: 4].repeat(2, 1) for part in "uv")
        return _from_yuv(packed[:, name.index("y") :: 2], u, v)
    if name in ("nv12", "nv21") and width % 2 == height % 2 == 0:
        planes = rows(height * 3 // 2, width)
        u, v = (planes[height:, first::2].repeat(2, 0).repeat(2, 1) for first in (0, 1))
        return _from_yuv(planes[:height], *((u, v) if name == "nv12" else (v, u)))
    cause = "holds depth, not a picture" if is_depth(name) else "is not supported"
    raise ValueError(
        f"the encoding {encoding!r} at {width}x{height} {cause}; use rgb, bgr, rgba, bgra, mono or "
        "bayer in 8 or 16 bits, or yuv422, yuv422_yuy2, nv12 or nv21 at an even size"
    )


def _compressed(data: bytes, format: str, shortest_side: int | None) -> np.ndarray:
    name = format.lower()
    if is_depth(name):
        raise ValueError(f"the format {format!r} holds depth, not a picture")
    if re.search(r"h\.?26[45]|hevc|theora", name):
        raise ValueError(f"the format {format!r} is video; record JPEG, PNG or raw images")
    pixels = file_samples(io.BytesIO(data), None if "bayer" in name else shortest_side)
    mosaic = re.match("bayer_(rggb|bggr|gbrg|grbg)", name)
    if mosaic and not re.search("compressed (bgr|rgb)", name):
        return _demosaic(pixels[..., 0], mosaic[1])
    # The last word is the order handed to OpenCV's encoder, which takes any order for BGR.
    return np.ascontiguousarray(pixels[..., ::-1]) if "compressed rgb" in name else pixels


def file_samples(file: Path | IO[bytes], shortest_side: int | None = None) -> np.ndarray:
    """The upright RGB samples in a JPEG, PNG or similar file.

    A JPEG is decoded at a half, a quarter or an eighth of its size if that leaves `shortest_side`.
    """
    try:
        with Image.open(file, formats=FILE_FORMATS) as image:
            check_size(image.height, image.width)
            if shortest_side and image.width % 8 == image.height % 8 == 0:
                image.draft(None, (shortest_side, shortest_side))
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white.
                return np.asarray(image).astype(np.uint16)[..., None].repeat(3, -1)
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except Image.DecompressionBombError as error:
        raise ValueError(f"the image is past the limit of {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise ValueError(f"damaged image: it is none of {', '.join(FILE_FORMATS)}") from error
    except (OSError, SyntaxError) as error:
        raise ValueError(f"damaged or unreadable image: {error}") from error


def check_size(height: int, width: int) -> None:
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise ValueError(f"a {width}x{height} image is outside the limit of {MAX_PIXELS:,} pixels")


def _demosaic(mosaic: np.ndarray, pattern: str) -> np.ndarray:
    """One colour for each 2x2 cell: enough, as the models see a much smaller picture."""
    height, width = mosaic.shape
    even = np.pad(mosaic, [(0, height % 2), (0, width % 2)], "reflect")
    cells = np.stack([even[0::2, 0::2], even[0::2, 1::2], even[1::2, 0::2], even[1::2, 1::2]], -1)
    planes = [cells[..., [site == colour for site in pattern]].mean(-1) for colour in "rgb"]
    return np.stack(planes, -1).astype(mosaic.dtype).repeat(2, 0).repeat(2, 1)[:height, :width]


def _from_yuv(y: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """BT.601 with video levels, as USB cameras send it and OpenCV reads it."""
    matrix = np.array([[1.164, 1.164, 1.164], [0, -0.392, 2.017], [1.596, -0.813, 0]], np.float32)
    centred = np.stack([y, u, v], -1) - np.array([16, 128, 128], np.float32)
    return (centred @ matrix).round().clip(0, 255).astype(np.uint8)
