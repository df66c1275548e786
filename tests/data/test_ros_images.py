import io
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from futreg_keras.data.ros_images import eight_bits, message_samples

RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
ALPHA = np.full((4, 6, 1), 255, np.uint8)
ORANGE = np.full((4, 6, 3), [200, 100, 30], np.uint8)
Y, U, V = 121, 82, 177  # ORANGE in BT.601.


def decode_raw(data, height, width, encoding, step, is_bigendian=False):
    return eight_bits(message_samples(SimpleNamespace(**locals())))[0]


def decode_compressed(data, format):
    return eight_bits(message_samples(SimpleNamespace(data=data, format=format)))[0]


def decode(pixels, encoding, padding, bigendian=False):
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, [(0, 0), (0, padding)], constant_values=77)
    return decode_raw(rows.tobytes(), 4, 6, encoding, rows.shape[1], bigendian)


def encode(pixels, kind="PNG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


def mosaic(pattern):
    cell = [ORANGE[0, 0, "rgb".index(colour)] for colour in pattern]
    return np.tile(np.reshape(cell, (2, 2)), (2, 3))


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize(
    "encoding, pixels, answer",
    [
        ("rgb8", RGB, RGB),
        ("bgr8", RGB[..., ::-1], RGB),
        ("8UC3", RGB[..., ::-1], RGB),
        ("rgba8", np.dstack([RGB, ALPHA]), RGB),
        ("bgra8", np.dstack([RGB[..., ::-1], ALPHA]), RGB),
        ("mono8", RGB[..., 0], RGB[..., [0, 0, 0]]),
        ("mono16", RGB[..., 0].astype("<u2") * 256 + 9, RGB[..., [0, 0, 0]]),
        ("bgr16", RGB[..., ::-1].astype("<u2") * 256 + 9, RGB),
        *[(f"bayer_{name}8", mosaic(name), ORANGE) for name in ("rggb", "bggr", "gbrg", "grbg")],
    ],
)
def test_raw_encodings_give_exact_rgb(encoding, pixels, answer, padding):
    frame = decode(pixels, encoding, padding)
    assert frame.dtype == np.uint8
    np.testing.assert_array_equal(frame, answer)


def test_big_endian_samples():
    pixels = (RGB.astype(np.uint16) * 256 + 9).astype(">u2")
    np.testing.assert_array_equal(decode(pixels, "rgb16", 0, bigendian=True), RGB)


@pytest.mark.parametrize(
    "encoding, rows",
    [
        ("yuv422", [[U, Y, V, Y] * 3] * 4),
        ("yuv422_yuy2", [[Y, U, Y, V] * 3] * 4),
        ("nv12", [[Y] * 6] * 4 + [[U, V] * 3] * 2),
        ("nv21", [[Y] * 6] * 4 + [[V, U] * 3] * 2),
    ],
)
def test_yuv_encodings(encoding, rows):
    np.testing.assert_allclose(decode(np.uint8(rows), encoding, 2).astype(int), ORANGE, atol=2)


@pytest.mark.parametrize(
    "format, stored",
    [
        ("png", ORANGE),
        ("bgr8; png compressed bgr8", ORANGE),
        ("rgb8; png compressed bgr8", ORANGE),
        ("rgb8; png compressed rgb8", ORANGE[..., ::-1]),
        ("bayer_grbg8; png compressed ", mosaic("grbg")),
    ],
)
def test_compressed_formats(format, stored):
    np.testing.assert_array_equal(decode_compressed(encode(stored), format), ORANGE)


def test_sixteen_bit_grey_is_scaled_not_clipped():
    frame = decode_compressed(encode(RGB[..., 0].astype(np.uint16) * 257), "mono16; png compressed")
    np.testing.assert_array_equal(frame, RGB[..., [0, 0, 0]])


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ((bytes(71), 4, 6, "rgb8", 18), "damaged"),
        ((bytes(24), 4, 6, "rgb8", 6), "damaged"),
        ((bytes(48), 4, 6, "16UC1", 12), "depth"),
        ((bytes(48), 4, 6, "odd", 12), "'odd'.*not supported"),
        ((b"", 10**5, 10**5, "rgb8", 0), "limit"),
    ],
)
def test_bad_raw_images(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        decode_raw(*arguments)


@pytest.mark.parametrize(
    "data, format, cause",
    [
        (b"", "jpeg", "damaged"),
        (encode(np.tile(RGB, (9, 9, 1)), "JPEG")[:-200], "jpeg", "damaged"),
        (b"P6 7000 7000 255 ", "", "limit"),
        (b"P6 70000 70000 255 ", "", "limit"),
        (b"", "16UC1; compressedDepth png", "depth"),
        (b"", "h264", "video"),
    ],
    ids=range(6),
)
def test_bad_compressed_images(data, format, cause):
    with pytest.raises(ValueError, match=cause):
        decode_compressed(data, format)
