import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siamese_edge.deploy.demo.parts import make_part, render_empty_belt
from siamese_edge.edge.cameras.interface import Frame
from siamese_edge.edge.config.trigger import TriggerSettings
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.triggers.arrival import ArrivalTriggerStrategy


def collect_outcomes(images, fps=15, bit_depth=None, **trigger_settings):
    """Return for each job the index of its image, or its reason code."""
    strategy, outcomes = ArrivalTriggerStrategy(TriggerSettings(mode="arrival", **trigger_settings), "camera"), []
    for index, image in enumerate(images):
        strategy.on_frame(Frame(image, str(index), 0, 1 / fps, bit_depth=bit_depth))
        while job := strategy.pop_job(0):
            assert job.image is None or job.image.dtype == image.dtype
            outcomes.append(job.failure.reason_code if job.failure else int(job.source))
    return outcomes


def read_video(path):
    capture = cv2.VideoCapture(str(path))
    while (result := capture.read())[0]:
        yield result[1]


def render_scene(*boxes, gain=1.0):
    """Return bright rectangles (x, y, w, h) of level 170 on a 200 x 120 background of level 60."""
    image = np.full((120, 200), 60, np.uint8)
    for x, y, w, h in boxes:
        cv2.rectangle(image, (x, y), (x + w, y + h), 170, -1)
    return cv2.convertScaleAbs(image, alpha=gain)


def create_part_box(center_x):
    return (center_x - 15, 40, 30, 40)


def render_passing_part():
    """The part is in the center of image 6."""
    return [render_scene(create_part_box(x)) for x in range(-20, 240, 20)]


@pytest.mark.parametrize("frame_step", [1, 2, 4])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_real_bolt_gets_one_job_at_the_center_at_any_speed_and_direction(data_directory, frame_step, quarter_turns):
    images = [
        np.ascontiguousarray(np.rot90(image, quarter_turns)) for image in read_video(data_directory / "video/bolts.gif")
    ]
    assert collect_outcomes(images[::frame_step], 15 / frame_step) == [12 // frame_step]


def test_real_bottles_get_one_job_each_after_the_hand_has_left(data_directory):
    # Model-labelled: from the hand leaving a bottle that it has put down, to the next hand or the end.
    unobstructed_ranges = [range(406, 468), range(738, 812), range(870, 912), range(1100, 1189)]
    indices = collect_outcomes(read_video(data_directory / "video/bottles.mp4"), 30)
    assert len(indices) == len(unobstructed_ranges)
    assert all(index in expected for index, expected in zip(indices, unobstructed_ranges)), indices


def test_generated_parts_get_one_job_each_and_the_empty_belt_none():
    offsets = np.linspace(-1, 1, 10, endpoint=False)
    images = [make_part(seed, offset=offset).image for seed in range(3) for offset in offsets]
    assert collect_outcomes(images + [render_empty_belt(0, offset) for offset in offsets]) == [5, 15, 25]


@settings(max_examples=25, derandomize=True)
@given(width=st.integers(20, 120), gap=st.integers(25, 150), speed=st.integers(3, 18))
def test_parts_of_any_size_spacing_and_speed_get_one_job_each_at_the_center(width, gap, speed):
    offsets = [index * (width + gap) for index in range(3)]
    shifts = range(-width, offsets[-1] + 300, speed)
    images = (render_scene(*((shift - offset - width // 2, 40, width, 40) for offset in offsets)) for shift in shifts)
    selected_shifts = [shifts[index] for index in collect_outcomes(images)]
    assert selected_shifts == pytest.approx([100 + offset for offset in offsets], abs=speed / 2 + 3)


@pytest.mark.parametrize("bit_depth", [10, 12, 16])
@pytest.mark.parametrize("is_bit_depth_known", [True, False])
def test_uint16_frames_are_selected_like_uint8_frames(bit_depth, is_bit_depth_known):
    faint_marks = [cv2.addWeighted(image, 0.1, render_scene(), 0.9, 0) for image in render_passing_part()]
    images = render_passing_part() + faint_marks + render_passing_part()
    deep_images = [image.astype(np.uint16) << (bit_depth - 8) for image in images]
    outcomes = collect_outcomes(deep_images, bit_depth=bit_depth if is_bit_depth_known else None)
    assert outcomes == collect_outcomes(images) == [6, 32]


def test_narrow_range_frames_work_with_a_fractional_contrast():
    thermal_images = [image.astype(np.uint16) + 30_000 for image in render_passing_part()]
    assert collect_outcomes(thermal_images, bit_depth=16, contrast=0.1) == [6]


def test_dark_uint16_frame_is_not_rescaled():
    bright = render_scene(gain=3).astype(np.uint16) << 4
    assert collect_outcomes([bright, bright >> 4]) == [ReasonCode.ILLUMINATION_CHANGED]


def test_belt_that_stops_and_restarts_gives_no_second_job():
    positions = [*range(-20, 60, 10), *[60] * 20, *range(60, 140, 10), *[140] * 100, *range(140, 240, 10)]
    assert len(collect_outcomes(render_scene(create_part_box(x)) for x in positions)) == 1


def test_part_exchanged_under_a_hand_gets_a_new_job_and_a_removed_part_none():
    part, arm = create_part_box(100), (85, 0, 30, 50)
    steps = [(), (part, arm), (part,), (part, arm), (part,), (part, arm), ()]
    indices = collect_outcomes(render_scene(*boxes) for boxes in steps for _ in range(15))
    assert [index // 15 for index in indices] == [2, 4]


def test_part_that_is_never_fully_visible_is_an_error():
    images = (render_scene((x, -10, 30, 60)) for x in range(-40, 240, 10))
    assert collect_outcomes(images) == [ReasonCode.PART_NOT_FULLY_VISIBLE]


def test_illumination_drift_is_ignored_and_darkness_is_an_error():
    assert collect_outcomes(render_scene(gain=gain) for gain in np.linspace(1, 1.8, 30)) == []
    images = [render_scene()] + [render_scene(gain=0)] * 100 + [render_scene()] * 100 + render_passing_part()
    assert collect_outcomes(images)[-2:] == [ReasonCode.ILLUMINATION_CHANGED, 207]


def test_frame_gap_in_which_a_part_could_pass_is_an_error():
    strategy = ArrivalTriggerStrategy(TriggerSettings(mode="arrival"), "camera")
    for captured_at in (0, 0.04, 1, 1.04):
        strategy.on_frame(Frame(render_scene(), "camera", captured_at, 0.04))
    failure = strategy.pop_job(1).failure
    assert failure.reason_code == ReasonCode.FRAME_MISSING
    assert "960 ms (limit 500 ms)" in failure.message
    assert strategy.pop_job(1) is None
