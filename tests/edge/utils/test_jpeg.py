import io
import re

import cv2
import numpy as np
import PIL.Image
import pytest

from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.utils.jpeg import decode_jpeg

IMAGE = np.ascontiguousarray(make_part(1).image[1::2, 3::2])
END_MARKER = b"\xff\xd9"
RESTART_MARKER = rb"\xff[\xd0-\xd7]"


def encode_jpeg(image=IMAGE, **parameters):
    flags = [item for key, value in parameters.items() for item in (getattr(cv2, f"IMWRITE_JPEG_{key.upper()}"), value)]
    return cv2.imencode(".jpg", image, flags)[1].tobytes()


def decode_with_opencv(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR)


def assert_rejected(data):
    with pytest.raises(UserError, match=r"^part\.jpg is truncated or damaged") as error:
        decode_jpeg(data, "part.jpg")
    assert error.value.reason_code == ReasonCode.IMAGE_DAMAGED


def remove_huffman_tables(data):
    while (offset := data.find(b"\xff\xc4")) >= 0:
        data = data[:offset] + data[offset + 2 + int.from_bytes(data[offset + 2 : offset + 4], "big") :]
    return data


def zero_scan_parameters(data):
    """Some phones write zeros for the spectral range of a sequential scan."""
    offset = data.index(b"\xff\xda") + 11
    return data[:offset] + bytes(3) + data[offset + 3 :]


HARMLESS_DEVIATIONS = {
    "none": lambda data: data,
    "no Huffman tables": remove_huffman_tables,
    "trailer": lambda data: data + bytes(50) + b"video" + END_MARKER,
    "fill bytes before the end": lambda data: data[:-2] + b"\xff" * 40 + END_MARKER,
    "zeros before the end": lambda data: data[:-2] + bytes(900) + END_MARKER,
    "padding before the end": lambda data: data[:-2] + bytes(range(1, 13)) + END_MARKER,
    "padding before restarts": lambda data: re.sub(RESTART_MARKER, lambda match: b"\x17" * 9 + match[0], data),
    "padding in the header": lambda data: data.replace(b"\xff\xdb", bytes(30) + b"\xff\xdb", 1),
    "unknown JFIF version": lambda data: data.replace(b"JFIF\0\x01", b"JFIF\0\x03", 1),
    "zero scan parameters": zero_scan_parameters,
}


@pytest.mark.parametrize("progressive", [0, 1])
@pytest.mark.parametrize("sampling", ["411", "420", "422", "440", "444"])
@pytest.mark.parametrize("image", [IMAGE, IMAGE[:, :, 1], IMAGE[:5, :3]], ids=["color", "gray", "tiny"])
def test_pixels_equal_those_of_opencv_so_that_image_ids_are_stable(image, sampling, progressive):
    sampling_factor = getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{sampling}")
    data = encode_jpeg(image, sampling_factor=sampling_factor, progressive=progressive)
    assert np.array_equal(decode_jpeg(data, "part.jpg"), decode_with_opencv(data))


@pytest.mark.parametrize(("mode", "options"), [("CMYK", {}), ("RGB", {"keep_rgb": True})])
def test_other_color_spaces_decode_as_in_opencv(mode, options):
    file = io.BytesIO()
    PIL.Image.fromarray(IMAGE).convert(mode).save(file, "JPEG", **options)
    assert np.array_equal(decode_jpeg(file.getvalue(), "part.jpg"), decode_with_opencv(file.getvalue()))


@pytest.mark.parametrize("luma_sampling", [0x31, 0x13, 0x42, 0x32, 0x14])
def test_unusual_chroma_subsampling_is_decoded_and_checked(luma_sampling):
    # Every flat block has the same code, so only the number of luma blocks per unit must match the header.
    column_count, row_count = divmod(luma_sampling, 16)
    image = np.full((8 * row_count, 8 * column_count, 3), 128, np.uint8)
    template = bytearray(encode_jpeg(image))
    template[template.index(b"\xff\xc0") + 11] = luma_sampling
    header = bytes(template[: template.index(b"\xff\xda") + 14])
    bits = "001010" * column_count * row_count + "0000" * 2
    scan = int(bits + "1" * (-len(bits) % 8), 2).to_bytes(-(-len(bits) // 8), "big")
    assert np.array_equal(decode_jpeg(header + scan + END_MARKER, "part.jpg"), image)
    assert_rejected(header + scan[:1] + END_MARKER)


@pytest.mark.parametrize("restart_interval", [0, 7])
@pytest.mark.parametrize("deviation", HARMLESS_DEVIATIONS)
def test_harmless_deviation_is_accepted_and_does_not_hide_truncation(deviation, restart_interval):
    data, apply_deviation = encode_jpeg(rst_interval=restart_interval), HARMLESS_DEVIATIONS[deviation]
    assert np.array_equal(decode_jpeg(apply_deviation(data), "part.jpg"), decode_with_opencv(data))
    for length in (len(data) // 2, len(data) - 40):
        assert_rejected(apply_deviation(data[:length] + END_MARKER))


@pytest.mark.parametrize("deviation", ["none", "padding before restarts", "unknown JFIF version"])
def test_missing_restart_intervals_are_rejected(deviation):
    data = HARMLESS_DEVIATIONS[deviation](encode_jpeg(rst_interval=7))
    offsets = [match.start() for match in re.finditer(RESTART_MARKER, data)]
    assert_rejected(data[: offsets[-1]] + END_MARKER)
    for missing_count in (1, 8):
        assert_rejected(data[: offsets[3]] + data[offsets[3 + missing_count] :])


@pytest.mark.parametrize("parameters", [{}, {"progressive": 1}, {"rst_interval": 7}])
def test_truncation_at_any_offset_is_rejected_despite_an_end_marker(parameters):
    data = encode_jpeg(IMAGE[::4, ::4], **parameters)
    for length in range(len(data) - 4):
        assert_rejected(data[:length] + END_MARKER)


def test_zero_filled_tail_is_rejected():
    data = encode_jpeg()
    for zero_count in (len(data) // 2, 50 * len(data)):
        assert_rejected(data[: len(data) // 2] + bytes(zero_count) + END_MARKER)


def test_corrupt_dimensions_are_rejected_before_decoding():
    data = encode_jpeg()
    offset = data.index(b"\xff\xc0") + 5
    with pytest.raises(UserError, match="over 80 megapixels"):
        decode_jpeg(data[:offset] + b"\xf0\x00" * 2 + data[offset + 4 :], "part.jpg")


def test_tail_of_the_previous_frame_is_rejected():
    data, previous = encode_jpeg(), encode_jpeg(make_part(2).image[1::2, 3::2])
    assert_rejected(data[: len(data) // 2] + previous[len(previous) // 4 :])
