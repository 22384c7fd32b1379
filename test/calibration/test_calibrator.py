"""Online calibration, with the calibrator driven as a node drives it."""

from dataclasses import replace
from itertools import count
from threading import Thread

import numpy as np
import pytest
from support.calibration import PLANE_CAMERA, render_plane_clip

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.calibration.motion_calibration import MAX_QUEUED_FRAMES
from efvs_fusion.calibration.rig import Rig
from efvs_fusion.config import CalibrationConfig
from efvs_fusion.errors import InputError
from efvs_fusion.faults import FaultCode
from efvs_fusion.sensors.frontend import SensorFrontend
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuSample


@pytest.fixture
def calibrator():
    return Calibrator(CalibrationConfig())


def feed_readings(calibrator, readings):
    """Route the readings to the calibrator, and solve whenever it is due."""
    frontend = SensorFrontend(calibrator)
    for reading in readings:
        frontend.add_reading(reading)
        if reading.sensor == "visible" and calibrator.try_schedule_solve(reading.value.stamp_ns):
            calibrator.solve_calibration()


def test_estimates_set_only_the_values_that_the_rig_file_omits(approach_clip, tmp_path):
    (tmp_path / "rig.yaml").write_text("version: 1\ngyro_bias: [0, 0, 0.001]")
    calibrator = Calibrator(CalibrationConfig(rig=str(tmp_path / "rig.yaml")))
    sample = ImuSample(0, np.zeros(3), np.array([0, 0, 9.8]))
    assert calibrator.add_imu_sample(sample).axes_assumed
    with pytest.raises(InputError, match="waiting for motion"):
        calibrator.save_rig(tmp_path / "saved.yaml")

    feed_readings(calibrator, approach_clip.readings)
    calibrator.solve_calibration()
    calibrator.save_rig(tmp_path / "saved.yaml")
    saved = Rig.load(tmp_path / "saved.yaml")
    assert calibrator.status_message.startswith("trusted")
    assert not calibrator.add_imu_sample(sample).axes_assumed
    assert saved.gyro_bias == (0, 0, 0.001)
    assert saved.thermal.size == (320, 256)
    assert calibrator.thermal_time_offset_ns / NANOSECONDS_PER_SECOND == pytest.approx(-0.4, abs=0.003)
    expected = replace(approach_clip, gyro_bias=np.array(saved.gyro_bias))
    expected.assert_accurate(saved.dump_explicit_values(), max_rotation_deg=0.3, max_offset_ms=1)


def test_calibration_completes_on_a_looping_bag_and_stops_solving(calibrator):
    clip = render_plane_clip().remount_imu(3, 0.2)
    feed_readings(calibrator, clip.readings * 6)
    assert calibrator.is_done
    assert not calibrator.try_schedule_solve(0)
    clip.assert_accurate(calibrator.rig.dump_explicit_values(), max_rotation_deg=0.5, max_offset_ms=1)


def test_horizon_has_no_step_when_calibration_finds_the_gyro_bias(tmp_path):
    """The attitude filter has learned the bias by then, so subtracting the estimate too would tilt it."""
    gyro_bias = np.array([0.01, -0.01, 0])
    clip = render_plane_clip()
    clip = clip.map_values("imu", lambda imu: replace(imu, gyro=imu.gyro - clip.gyro_bias + gyro_bias))
    Rig(version=1, rotation_camera_imu=np.eye(3).tolist()).save(tmp_path / "rig.yaml")
    calibrator = Calibrator(CalibrationConfig(rig=str(tmp_path / "rig.yaml")))
    stamps_ns = count(0, NANOSECONDS_PER_SECOND // 25)

    def measure_tilts_deg(sample_count):
        samples = [ImuSample(next(stamps_ns), gyro_bias, np.array([0, 0, 9.81])) for _ in range(sample_count)]
        attitudes = [calibrator.add_imu_sample(sample).world_from_sensor for sample in samples]
        return [np.degrees(np.hypot(*attitude[2, :2])) for attitude in attitudes if attitude is not None]

    assert measure_tilts_deg(1500)[-1] < 0.1
    calibrator.set_camera("visible", PLANE_CAMERA)
    for _, sensor, value in clip.readings:  # The clip's accelerometer is not physical, so bypass the filter.
        if sensor == "imu":
            calibrator._motion_calibrator.add_imu_sample(value)
        elif sensor == "visible":
            calibrator.add_frame(sensor, value)
    calibrator.solve_calibration()
    assert calibrator.rig.gyro_bias == pytest.approx(gyro_bias, abs=0.002)
    assert max(measure_tilts_deg(500)) < 0.4


def test_frames_can_be_added_while_another_thread_solves(calibrator):
    clip = render_plane_clip()
    feed_readings(calibrator, [reading for reading in clip.readings if reading.sensor != "visible"])
    frames = [reading.value for reading in clip.readings if reading.sensor == "visible"]
    for batch in (frames[:40], frames[40:]):
        solver_thread = Thread(target=calibrator.solve_calibration)
        solver_thread.start()
        for frame in batch:
            calibrator.add_frame("visible", frame)
        solver_thread.join()
    calibrator.solve_calibration()
    clip.assert_accurate(calibrator.rig.dump_explicit_values(), max_rotation_deg=0.4, max_offset_ms=1)


def test_status_names_the_unexcited_axes_and_the_frame_queue_is_bounded(calibrator):
    feed_readings(calibrator, render_plane_clip(sway_deg=(0, 10, 0)).readings)
    assert "rotate about its x and z" in calibrator.status_message
    assert calibrator.rig.dump_explicit_values() == {"version": 1}
    for time_s in range(1000):
        calibrator.add_frame("thermal", Frame(time_s * NANOSECONDS_PER_SECOND, np.zeros((8, 8), np.uint16)))
    thermal_buffer = calibrator._motion_calibrator._camera_buffers["thermal"]
    assert len(thermal_buffer._queued_frames) == MAX_QUEUED_FRAMES


def test_camera_is_reported_as_uncalibrated_until_its_camera_info_arrives(calibrator):
    assert calibrator.list_faults() == []
    width, height = PLANE_CAMERA.size
    calibrator.add_frame("visible", Frame(1, np.zeros((height, width, 3), np.uint8)))
    assert [fault.code for fault in calibrator.list_faults()] == [FaultCode.UNCALIBRATED_CAMERA]
    calibrator.set_camera("visible", PLANE_CAMERA)
    assert calibrator.list_faults() == []
