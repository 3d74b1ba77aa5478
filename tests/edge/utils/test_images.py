import io
import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.storage.image_store import compute_image_id
from siamese_edge.edge.utils.images import (
    decode_image,
    detect_suffix,
    expand_directories,
    list_images,
    read_image,
    validate_image,
)

pytestmark = pytest.mark.filterwarnings("ignore:::PIL.*")

COLOR = np.ascontiguousarray(make_part(1).image[::4, ::4])
GRAY = cv2.cvtColor(COLOR, cv2.COLOR_BGR2GRAY)


def encode_image(image, format, mode=None, **options):
    pillow_image = PIL.Image.fromarray(image if image.ndim == 2 else image[:, :, ::-1])
    file = io.BytesIO()
    (pillow_image.convert(mode) if mode else pillow_image).save(file, format, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("PNG", None, {}),
        ("PNG", "RGBA", {}),
        ("BMP", None, {}),
        ("BMP", "RGBA", {}),
        ("TIFF", None, {}),
        ("TIFF", "RGBA", {"compression": "tiff_lzw"}),
        ("WEBP", None, {"lossless": True}),
        ("WEBP", "RGBA", {"lossless": True}),
        ("PPM", None, {}),
    ],
)
def test_every_lossless_format_gives_the_same_pixels(format, mode, options):
    assert np.array_equal(decode_image(encode_image(COLOR, format, mode, **options), "part"), COLOR)


@pytest.mark.parametrize(
    ("format", "mode"),
    [
        ("PNG", "L"),
        ("PNG", "LA"),
        ("PNG", "P"),
        ("PNG", "RGB"),
        ("BMP", "P"),
        ("TIFF", "P"),
        ("TIFF", "LA"),
        ("PPM", "L"),
    ],
)
def test_gray_image_has_one_id_as_one_channel_three_channels_or_a_palette(format, mode):
    assert compute_image_id(decode_image(encode_image(GRAY, format, mode), "part")) == compute_image_id(GRAY)


@pytest.mark.parametrize(("mode", "options"), [(None, {}), (None, {"progressive": True}), ("CMYK", {})])
def test_jpeg_with_trailing_data_is_decoded(mode, options):
    data = encode_image(COLOR, "JPEG", mode, quality=98, subsampling=0, **options) + b"\0trailer"
    assert cv2.absdiff(decode_image(data, "part"), COLOR).mean() < 2
    assert detect_suffix(data) == ".jpg"


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("image", [GRAY, COLOR], ids=["gray", "color"])
@pytest.mark.parametrize("scale", [1, 16, 257])
def test_16_bit_file_is_decoded_unscaled(suffix, image, scale):
    expected = image.astype(np.uint16) * scale
    decoded = decode_image(cv2.imencode(suffix, expected)[1].tobytes(), "part")
    assert decoded.dtype == np.uint16 and np.array_equal(decoded, expected)


@pytest.mark.parametrize("maxval", [1000, 1023, 4095, 65535])
def test_pgm_is_scaled_from_its_maxval_to_16_bits(maxval):
    samples = np.ceil(GRAY * ((maxval + 1) / 256)).astype(">u2")
    data = b"P5\n# 12 34 56\n%d %d\n%d\n" % (*GRAY.shape[::-1], maxval) + samples.tobytes()
    assert np.array_equal(decode_image(data, "part") >> 8, GRAY)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(format, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    data = encode_image(COLOR, format, exif=exif, lossless=True, quality=95)
    expected = np.asarray(PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data))))[:, :, ::-1]
    image = decode_image(data, "part")
    assert image.shape == expected.shape
    assert np.abs(image.astype(int) - expected).mean() < 1


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM"])
@pytest.mark.parametrize("length_ratio", [0, 0.001, 0.5, 0.98])
def test_truncated_or_empty_file_is_rejected(format, length_ratio):
    data = encode_image(COLOR, format)
    with pytest.raises(UserError, match=r"^part\.x is (empty|truncated|not a whole)"):
        decode_image(data[: int(length_ratio * len(data))], "part.x")


def test_end_marker_of_a_thumbnail_does_not_hide_truncation():
    data = encode_image(COLOR, "JPEG", exif=b"Exif\0\0" + encode_image(GRAY[::8, ::8], "JPEG"))
    assert decode_image(data, "part").shape == COLOR.shape
    with pytest.raises(UserError, match="truncated"):
        decode_image(data[:-200], "part")


@pytest.mark.parametrize("side", [9000, 10_000, 60_000])
def test_pixel_limit_is_checked_from_the_header(side):
    data = bytearray(encode_image(GRAY, "PNG"))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(UserError, match="over 80 megapixels"):
        decode_image(bytes(data), "part")


def test_large_file_without_image_header_is_rejected_unread(tmp_path):
    with (tmp_path / "video.png").open("wb") as file:
        file.truncate(10**12)
    with pytest.raises(UserError, match="not a whole"):
        read_image(tmp_path / "video.png")


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(["JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM"]), st.integers(0, 200), st.binary(max_size=4))
def test_corrupt_header_returns_an_image_or_a_one_line_error(format, offset, noise):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    data = encode_image(GRAY[:16, :16], format, exif=exif)
    try:
        assert decode_image(data[:offset] + noise + data[offset + len(noise) :], "part").dtype.kind == "u"
    except UserError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    "frame", [None, GRAY / 255, GRAY.astype(int), np.zeros((0, 4), np.uint8), np.zeros((3, 40, 40), np.uint8)]
)
def test_array_with_unsupported_dtype_or_shape_is_rejected(frame):
    with pytest.raises(UserError, match="The frame"):
        validate_image(frame, "The frame")


def test_list_images_sorts_naturally_and_skips_metadata_files(tmp_path):
    images = ["2.PNG", "10.Jpeg", "pièce ré usinée.tif", "shift b/1.webp"]
    metadata_files = ["Thumbs.db", ".DS_Store", "._2.PNG", "notes.txt", "__MACOSX/1.png", ".trash/1.png"]
    for name in images + metadata_files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(encode_image(GRAY, "PNG"))
    assert list_images(tmp_path) == [tmp_path / name for name in images]
    assert all(np.array_equal(read_image(path), GRAY) for path in list_images(tmp_path))


def test_expand_directories_keeps_file_paths_and_rejects_a_directory_without_images(tmp_path):
    assert expand_directories(["./a//missing.png", ""]) == ["./a//missing.png", ""]
    with pytest.raises(UserError, match="holds no images"):
        expand_directories([tmp_path])
    with pytest.raises(UserError, match="No such file"):
        read_image(tmp_path / "missing.png")
