"""Frames of more than 8 bits are displayed with the recipe's mapping, and taught without loss."""

import base64

import cv2
import numpy as np
import pytest

from siamese_edge.edge.runtime.recent_inspections import RecentInspectionBuffer
from siamese_edge.edge.web.camera_preview import CameraPreviewer
from tests.support.page import encode_png, make_painted_part, run_line
from tests.support.tiny import create_tiny_station


def make_12_bit_part(seed, label="good"):
    """The four low bits are noise, which any conversion to 8 bits loses."""
    image = make_painted_part(seed, label).astype(np.uint16) << 4
    return image | np.random.default_rng(seed).integers(0, 16, image.shape, np.uint16)


def compute_mean_intensity(jpeg):
    """`jpeg` is the file's bytes or a data URL."""
    data = base64.b64decode(jpeg.partition(",")[2]) if isinstance(jpeg, str) else jpeg
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR).mean()


def test_12_bit_frames_are_taught_losslessly_and_displayed_with_recipe_mapping(tmp_path, monkeypatch):
    with run_line(create_tiny_station(tmp_path, good_count=0).directory) as line:
        api = line.api

        def teach_snapshots(label, snapshots):
            api.post("changes", {"recipe": 1, "change": {"kind": "teach", "label": label, "shots": snapshots}})

        good_frames, fault_frame = [make_12_bit_part(seed) for seed in range(6)], make_12_bit_part(20, "paint")
        line.present_image(good_frames[0])
        uploads = [api.post("shots?name=part.png", encode_png(frame)) for frame in good_frames[1:]]
        teach_snapshots("good", [api.post("camera/shot"), *uploads])
        reject = line.inspect_image(fault_frame)
        with monkeypatch.context() as patch:
            patch.setattr(RecentInspectionBuffer, "get", lambda *_: None)  # so that the frame comes from the history
            snapshot = api.post(f"results/{reject['id']}/shot")
        teach_snapshots("paint", [snapshot])

        exemplars = line.station.load_recipe().exemplars
        for exemplar, frame in zip(exemplars, [*good_frames, fault_frame], strict=True):
            np.testing.assert_array_equal(line.station.read_exemplar(exemplar), frame, strict=True)
        expected_mean = pytest.approx((fault_frame >> 4).mean(), abs=2)
        for resource in (f"results/{reject['id']}", f"shots/{snapshot['id']}", f"exemplars/{exemplars[-1].id}"):
            assert compute_mean_intensity(api.get(f"{resource}/picture?width=240")) == expected_mean, resource
        assert compute_mean_intensity(api.get("camera")["picture"]) == expected_mean

        dark_frame = good_frames[0] >> 4
        error = line.inspect_image(dark_frame)
        assert error["verdict"] == "error"
        dark_jpegs = [
            api.wait_for_live_result(error["id"])["picture"],
            api.get(f"results/{error['id']}/picture?heat=true"),
            api.get("camera")["picture"],
        ]
        expected_means = [(dark_frame >> 4).mean()] * 3
        assert list(map(compute_mean_intensity, dark_jpegs)) == pytest.approx(expected_means, abs=2)


def test_brightness_meter_falls_with_light_before_recipe_is_taught():
    previewer, frame = CameraPreviewer(), make_12_bit_part(0)
    bright, dark = (previewer.create_preview(image, None).brightness for image in (frame, frame >> 4))
    assert bright == pytest.approx(previewer.create_preview(make_painted_part(0), None).brightness, abs=0.01)
    assert dark < bright / 12


def test_focus_meter_falls_with_blur_and_ignores_noise():
    part, noise = make_painted_part(0).astype(np.float32), np.random.default_rng(0).normal(0, 3, (360, 480, 3))
    scenes = [part, *(cv2.GaussianBlur(part, (0, 0), sigma) for sigma in (1, 2, 3)), np.full_like(part, 100)]
    frames = [(scene + noise).clip(0, 255).astype(np.uint8) for scene in scenes]
    sharpness = [CameraPreviewer().create_preview(frame, None).sharpness for frame in frames]
    assert sharpness == sorted(sharpness, reverse=True)
