"""What real rigs send, through the offline pipeline. The node tests do the same on topics."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.calibration.rig import Rig
from efvs_fusion.config import CalibrationConfig, Config
from efvs_fusion.conversions.readers import read_camera
from efvs_fusion.evaluation.alignment_error import compute_alignment_error
from efvs_fusion.faults import FaultCode
from efvs_fusion.fusion.status import StreamState
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import make_centered_homography, warp_image
from efvs_fusion.io.rosbag.writer import message_builder
from efvs_fusion.pipeline.sequence import SequencePipeline
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuSample, Reading

FAST_CONFIG = Config.load(model="", accelerate=False, registration_hz=0.001)
SCENE = np.tile(np.linspace(0, 1, 64), (48, 1))


def make_readings(duration_s=2, thermal_hz=30, make_stamp=lambda camera, arrival_ns: arrival_ns):
    """Return frames of two noisy cameras on a static scene, with jitter in the thermal camera's timing."""
    rng = np.random.default_rng(0)
    readings = []
    for time_s in np.arange(0, duration_s, 1 / thermal_hz):
        arrival_ns = round((100 + time_s + rng.uniform(-0.2, 0.2) / thermal_hz) * NANOSECONDS_PER_SECOND)
        image = rng.normal(7000 + 900 * SCENE, 2).astype(np.uint16)
        readings.append(Reading(arrival_ns, "thermal", Frame(make_stamp("thermal", arrival_ns), image)))
    for index in range(30 * duration_s):
        arrival_ns = round((100.03 + index / 30) * NANOSECONDS_PER_SECOND)
        image = rng.normal(120, 2, (48, 64, 3)).astype(np.uint8)
        readings.append(Reading(arrival_ns, "visible", Frame(make_stamp("visible", arrival_ns), image)))
    return sorted(readings, key=lambda reading: reading.arrival_ns)


def run_pipeline(readings, **options):
    """Return the results, and the messages of the logged faults as one string."""
    pipeline = SequencePipeline(FAST_CONFIG)
    results = list(pipeline.process_readings(readings, **options))
    return results, " ".join(fault.message for fault in pipeline.logged_faults)


def test_uneven_thermal_at_9_hz_is_fused_at_30():
    results, _ = run_pipeline(make_readings(thermal_hz=9))
    assert [result.fused.status.thermal for result in results] == [StreamState.SHOWN] * 60


@pytest.mark.parametrize("state", [StreamState.FROZEN, StreamState.LOST])
def test_shutter_is_flagged_and_leaves_no_flash(state):
    readings, last_image = [], None
    for arrival_ns, sensor, frame in make_readings(4):
        if sensor == "thermal" and arrival_ns > 103 * NANOSECONDS_PER_SECOND:
            frame = replace(frame, image=frame.image + 700)
        elif sensor == "thermal" and arrival_ns > 101 * NANOSECONDS_PER_SECOND:
            frame = replace(frame, image=last_image) if state is StreamState.FROZEN else None
        elif sensor == "thermal":
            last_image = frame.image
        readings += [Reading(arrival_ns, sensor, frame)] if frame else []
    fused = [result.fused for result in run_pipeline(readings)[0]]
    assert len(fused) == 120
    assert {output.status.thermal for output in fused[36:88]} == {state}
    both = [output.frame.image.astype(int) for output in fused if output.status.thermal is StreamState.SHOWN]
    assert len(both) > 60
    assert max(np.abs(image - both[0]).mean() for image in both) < 5


def test_stamps_of_zero_are_named_and_fused_by_arrival():
    results, log = run_pipeline(make_readings(make_stamp=lambda camera, arrival_ns: 0))
    assert [result.fused.status.thermal for result in results] == [StreamState.SHOWN] * 60
    assert "stamps are zero" in log


@pytest.mark.parametrize(
    ("offset_s", "message"), [(0.4, "0.4 s ahead"), (37, "37.0 s ahead"), (-99, "99.0 s behind")]
)
def test_clock_gap_is_named_and_the_visible_camera_continues(offset_s, message):
    results, log = run_pipeline(
        make_readings(
            make_stamp=lambda camera, arrival_ns: (
                arrival_ns + round(offset_s * NANOSECONDS_PER_SECOND) * (camera == "thermal")
            )
        )
    )
    assert len(results) == 60
    assert message in log
    assert FaultCode.CLOCK_GAP in [fault.code for fault in results[-1].fused.status.list_faults()]


def test_camera_info_that_is_missing_or_all_zeros_is_reported():
    camera = Camera.from_field_of_view((64, 48), 50)
    zeros = read_camera(
        message_builder.make_camera_info(
            message_builder.make_header(0), replace(camera, matrix=np.zeros((3, 3)))
        )
    )
    _, log = run_pipeline([Reading(0, "visible_info", zeros), *make_readings(1)])
    assert "visible camera is uncalibrated" in log
    assert "thermal camera is uncalibrated" in log
    assert (
        run_pipeline(
            [*make_readings(1), Reading(0, "visible_info", camera), Reading(0, "thermal_info", camera)]
        )[1]
        == ""
    )


def test_frd_axes_in_a_ned_world_give_the_same_attitude(tmp_path):
    optical_from_flu, flu_from_frd = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]]), np.diag([1, -1, -1])
    enu_from_ned = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
    enu_from_flu = Rotation.from_euler("xyz", [20, -5, 70], degrees=True).as_matrix()
    ned_from_frd = enu_from_ned.T @ enu_from_flu @ flu_from_frd
    sample = ImuSample(
        NANOSECONDS_PER_SECOND, np.array([0, 0, 0.1]), ned_from_frd.T @ [0, 0, -9.81], ned_from_frd
    )
    assert Calibrator(CalibrationConfig()).add_imu_sample(sample).axes_assumed

    Rig(version=1, rotation_camera_imu=(optical_from_flu @ flu_from_frd).tolist()).save(tmp_path / "rig.yaml")
    attitude = Calibrator(CalibrationConfig(rig=str(tmp_path / "rig.yaml"))).add_imu_sample(sample)
    assert attitude.world_from_sensor == pytest.approx(enu_from_flu @ optical_from_flu.T)
    assert attitude.gyro == pytest.approx([0, 0.1, 0])  # Yaw to the right is about the camera's y axis.


def test_overlapping_the_stages_changes_no_image():
    threaded, sequential = (
        run_pipeline(make_readings(1), overlapped=overlapped)[0] for overlapped in (True, False)
    )
    assert len(threaded) == 30
    for first, second in zip(threaded, sequential, strict=True):
        assert np.array_equal(first.fused.frame.image, second.fused.frame.image)


def test_each_photo_is_registered_on_its_own(sample):
    thermal, visible = sample.thermal[90], sample.visible[90]
    zoomed_from_visible = make_centered_homography(visible.size, visible.size, width_ratio=0.75)
    zoomed = warp_image(visible.image, zoomed_from_visible, visible.size)
    readings = [
        Reading(stamp_ns, name, Frame(stamp_ns, image, is_photo=True))
        for stamp_ns, images in (
            (10**9, (thermal.image, visible.image)),
            (3 * 10**9, (thermal.image + 1, zoomed)),
        )
        for name, image in zip(("thermal", "visible"), images, strict=True)
    ]
    _, second = SequencePipeline(Config.load(model="", accelerate=False)).register_pairs(readings)
    expected = zoomed_from_visible @ sample.homographies[visible.stamp_ns]
    assert second.alignment.trusted
    assert compute_alignment_error(second.alignment, expected) < 5
