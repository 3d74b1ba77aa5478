import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siamese_edge.edge.cameras.address import find_stable_device_path, get_source_kind, redact_source
from siamese_edge.edge.config.camera import CameraSettings


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("0", "device"),
        ("/dev/video2", "device"),
        ("/dev/v4l/by-id/usb-cam-video-index0", "device"),
        ("csi:1", "csi"),
        ("genicam", "genicam"),
        ("genicam:10.0.0.7", "genicam"),
        ("rtsp://user:pass!word@cam/1", "stream"),
        ("http://cam/video.mjpg", "stream"),
        ("https://archive/shift.MP4?token=1", "video"),
        ("rtspsrc location=rtsp://cam/1 ! decodebin", "pipeline"),
        ("videotestsrc ! " + "queue ! " * 100 + "appsink", "pipeline"),
        ("shift.mp4", "files"),
    ],
)
def test_source_kind_is_derived_from_the_address(source, kind):
    assert get_source_kind(source) == kind


def test_existing_directory_is_not_parsed_or_redacted(tmp_path):
    directory = tmp_path / "good! key=1 a:b@c?"
    directory.mkdir()
    assert (get_source_kind(str(directory)), redact_source(str(directory))) == ("files", str(directory))


@pytest.mark.parametrize(
    "template",
    [
        "rtsp://admin:{}@cam/1",
        "rtsp:/admin:{}@cam/1",
        "admin:{}@cam/1",
        "http://cam/video?user=admin&code={}",
        "rtsp://cam/user=admin&password={}&channel=1",
        "rtspsrc location=rtsp://cam/1 user-pw={} ! decodebin",
        "rtspsrc location=rtsp://admin:{}@cam/1 ! decodebin",
    ],
)
@settings(max_examples=40, derandomize=True)
@given(infix=st.text("@/:?#&%!=x", max_size=5))
def test_redaction_removes_the_whole_password(template, infix):
    source = template.format(f"Q{infix}Z")
    assert not {"Q", "Z"} & set(redact_source(source))
    assert "Z" not in repr(CameraSettings(source=source))


def test_camera_index_resolves_to_its_by_id_link(tmp_path):
    (tmp_path / "video0").touch()
    (tmp_path / "video1").touch()
    link = tmp_path / "v4l/by-id/usb-Acme-video-index0"
    link.parent.mkdir(parents=True)
    link.symlink_to("../../video1")
    assert find_stable_device_path("1", tmp_path) == link
    assert find_stable_device_path("0", tmp_path) == tmp_path / "video0"


def test_camera_index_may_be_a_yaml_number():
    assert CameraSettings.model_validate({"source": 2}).source == "2"
