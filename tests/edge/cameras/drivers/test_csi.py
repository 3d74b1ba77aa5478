import pytest

from siamese_edge.edge.cameras.drivers.csi import build_csi_pipeline
from siamese_edge.edge.cameras.interface import CameraControls
from siamese_edge.edge.config.camera import CameraSettings
from siamese_edge.edge.core.errors import UserError


def test_pipeline_contains_the_size_exposure_and_gain():
    settings = CameraSettings(source="csi:1", width=1280, height=720)
    pipeline = build_csi_pipeline(settings, CameraControls(exposure_us=500, gain=2))
    assert pipeline.startswith('nvarguscamerasrc sensor-id=1 exposuretimerange="500000 500000" gainrange="2 2"')
    assert "width=1280,height=720" in pipeline


@pytest.mark.parametrize(
    ("fps", "controls", "message"),
    [
        (None, CameraControls(gain=0), "gain=0 .* 1 to 16"),
        (None, CameraControls(gain=16.5), "gain=16.5 .* 1 to 16"),
        (None, CameraControls(exposure_us=20), "exposure_us=20 .* 34 to 33333 at 30 fps"),
        (None, CameraControls(exposure_us=40_000), "exposure_us=40000 .* 34 to 33333 at 30 fps"),
        (2, CameraControls(exposure_us=400_000), "exposure_us=400000 .* 34 to 358733"),
        (None, CameraControls(focus=1), "focus cannot be set"),
    ],
)
def test_control_that_nvarguscamerasrc_would_ignore_is_rejected(fps, controls, message):
    with pytest.raises(UserError, match=message):
        build_csi_pipeline(CameraSettings(source="csi", fps=fps), controls)
