"""Offline calibration from motion, against EuRoC's published calibration and against rendered clips."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.calibration import PLANE_START_NS, CalibrationClip, render_plane_clip

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.calibration.offline import calibrate_from_readings
from efvs_fusion.calibration.rig import Rig
from efvs_fusion.config import CalibrationConfig
from efvs_fusion.errors import InputError
from efvs_fusion.io.factory import open_recording
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuSample, Reading
from efvs_fusion.utils.files import find_sample_bag

EUROC_GYRO_BIAS = np.array([-0.003, 0.021, 0.080])


@pytest.fixture(scope="module")
def euroc_clip(data, euroc_imu_from_camera):
    readings = list(open_recording(data / "imu/euroc_mh01", {}, ()).read_readings())
    return CalibrationClip(readings, euroc_imu_from_camera[:3, :3].T, 0.0, EUROC_GYRO_BIAS)


def test_command_calibrates_euroc(data, euroc_clip, run_json_command, tmp_path):
    rig_path = tmp_path / "rig.yaml"
    exit_code, output, _ = run_json_command("calibrate", data / "imu/euroc_mh01", "-o", rig_path)
    assert (exit_code, output["trusted"], output["missing_motion"]) == (0, True, [])
    assert Rig.load(rig_path).dump_explicit_values()["rotation_camera_imu"] == output["rotation_camera_imu"]
    euroc_clip.assert_accurate(output, max_rotation_deg=0.2, max_offset_ms=0.5)


@pytest.mark.parametrize(("seed", "delay_s"), [(1, -0.5), (2, 0.4637)])
def test_euroc_calibrates_with_any_extrinsics_and_time_offset(euroc_clip, seed, delay_s):
    clip = euroc_clip.remount_imu(seed, delay_s)
    clip.assert_accurate(clip.calibrate_offline().get_rig_values(), max_rotation_deg=0.2, max_offset_ms=0.5)


@pytest.mark.parametrize("start_s", [2, 6, 10, 14])
def test_four_seconds_of_euroc_are_sufficient(euroc_clip, start_s):
    camera_info, *readings = euroc_clip.readings
    start_ns = readings[0].arrival_ns + start_s * NANOSECONDS_PER_SECOND
    end_ns = start_ns + 4 * NANOSECONDS_PER_SECOND
    excerpt = [reading for reading in readings if start_ns <= reading.arrival_ns < end_ns]
    clip = replace(euroc_clip, readings=[camera_info, *excerpt])
    values = clip.calibrate_offline().get_rig_values()
    clip.assert_accurate(values, max_rotation_deg=0.6, max_offset_ms=1, max_bias=0.004)


def test_static_rig_is_not_trusted_or_written(data, run_json_command, tmp_path):
    recording = data / "imu/euroc_v101_still"
    exit_code, output, stderr = run_json_command("calibrate", recording, "-o", tmp_path / "rig.yaml")
    assert (exit_code, output["trusted"], output["missing_motion"]) == (2, False, ["x", "y", "z"])
    assert np.shape(output["rotation_camera_imu"]) == (3, 3)
    assert "was not written: insufficient excitation" in stderr
    assert not list(tmp_path.iterdir())


def test_command_recovers_the_rig_of_the_sample_bag(run_json_command, tmp_path):
    output_path = tmp_path / "camchain.yaml"
    output_path.write_text("existing content")
    _, _, stderr = run_json_command("calibrate", "demo", "-o", output_path)
    assert "--overwrite" in stderr
    assert output_path.read_text() == "existing content"

    _, output, _ = run_json_command("calibrate", "demo", "-o", output_path, "--overwrite", "--kalibr")
    expected = Rig.load(find_sample_bag() / "rig.yaml")
    clip = CalibrationClip(
        [], np.array(expected.rotation_camera_imu), expected.time_offset_s, np.array(expected.gyro_bias)
    )
    clip.assert_accurate(output, max_rotation_deg=0.3, max_offset_ms=1)
    assert output["thermal_trusted"]
    saved = Rig.load(output_path)
    assert saved.thermal_time_offset_s == pytest.approx(expected.thermal_time_offset_s, abs=0.003)


def test_command_names_the_malformed_line_of_a_euroc_log(run_json_command, tmp_path):
    for sensor, text in (("cam0", "1,1.png"), ("imu0", "#timestamp\n1,0,0,0,0,0,9.8\n2,0,0")):
        (tmp_path / "mav0" / sensor).mkdir(parents=True)
        (tmp_path / "mav0" / sensor / "data.csv").write_text(text)
    _, _, stderr = run_json_command("calibrate", tmp_path)
    assert "imu0/data.csv, line 3: expected" in stderr


@pytest.mark.parametrize("has_thermal_info", [True, False])
def test_approach_gives_both_time_offsets(approach_clip, has_thermal_info):
    clip = approach_clip.map_values("thermal_info", lambda camera: camera if has_thermal_info else None)
    values = clip.calibrate_offline().get_rig_values()
    clip.assert_accurate(values, max_rotation_deg=0.3, max_offset_ms=1)
    print(f"thermal: {abs(values['thermal_time_offset_s'] + 0.4) * 1000:.1f} ms")
    assert values["thermal_time_offset_s"] == pytest.approx(-0.4, abs=0.003)


@pytest.mark.parametrize(
    ("scene", "delay_s"),
    [
        pytest.param({}, 0.5, id="high above flat ground"),
        pytest.param({}, -37.0, id="large clock offset"),
        pytest.param({"seed": 1, "speed_mps": 0}, -0.123, id="hovering"),
        pytest.param(
            {"seed": 2, "height_m": 1, "speed_mps": 0, "sway_deg": (12, 12, 12), "shake_m": 0.2},
            -0.5,
            id="close scene",
        ),
        pytest.param(
            {"seed": 3, "height_m": 1, "speed_mps": 0, "sway_deg": (15, 15, 15), "orbit_ratio": 1.2},
            0.3,
            id="orbiting",
        ),
    ],
)
def test_four_seconds_over_a_plane_are_sufficient(scene, delay_s):
    clip = render_plane_clip(**scene).remount_imu(5, delay_s)
    clip.assert_accurate(clip.calibrate_offline().get_rig_values(), max_rotation_deg=0.4, max_offset_ms=1)


@pytest.mark.parametrize("self_calibrate", [True, False])
def test_rig_file_values_and_self_calibrate_do_not_affect_the_result(self_calibrate, tmp_path):
    Rig(
        version=1,
        rotation_camera_imu=[[0, 1, 0], [0, 0, 1], [1, 0, 0]],
        time_offset_s=0.3,
        thermal_time_offset_s=0.2,
        gyro_bias=[0.1, 0.1, 0.1],
    ).save(tmp_path / "rig.yaml")
    calibrator = Calibrator(CalibrationConfig(rig=str(tmp_path / "rig.yaml"), self_calibrate=self_calibrate))
    clip = render_plane_clip()
    result = calibrate_from_readings(calibrator, clip.readings)
    assert result.visible.trusted
    assert result.get_rig_values() == clip.calibrate_offline().get_rig_values()


@pytest.mark.parametrize("sensor", ["imu", "visible"])
def test_zero_stamps_fall_back_to_the_arrival_time(sensor):
    clip = render_plane_clip().map_values(sensor, lambda value: replace(value, stamp_ns=0))
    clip.assert_accurate(clip.calibrate_offline().get_rig_values(), max_rotation_deg=0.4, max_offset_ms=1)


def test_long_static_period_does_not_outweigh_the_motion():
    rng = np.random.default_rng(0)
    clip = render_plane_clip()
    first_image = next(reading.value.image for reading in clip.readings if reading.sensor == "visible")
    static_readings = [clip.readings[0]]  # The CameraInfo.
    static_start_ns = PLANE_START_NS - 30 * NANOSECONDS_PER_SECOND
    for stamp_ns in range(static_start_ns, PLANE_START_NS, NANOSECONDS_PER_SECOND // 100):
        sample = ImuSample(stamp_ns, rng.normal(clip.gyro_bias, 0.002), np.zeros(3))
        static_readings.append(Reading(stamp_ns, "imu", sample))
        if stamp_ns % (NANOSECONDS_PER_SECOND // 10) == 0:
            noise = rng.integers(0, 4, first_image.shape, np.uint8)
            static_readings.append(Reading(stamp_ns, "visible", Frame(stamp_ns, cv2.add(first_image, noise))))
    result = replace(clip, readings=static_readings + clip.readings).calibrate_offline()
    clip.assert_accurate(result.get_rig_values(), max_rotation_deg=0.4, max_offset_ms=1)


def test_gyro_scale_error_dropped_samples_and_nan_are_tolerated():
    rng = np.random.default_rng(0)

    def corrupt_sample(imu):
        scale = rng.choice([1.02, np.nan], p=[0.98, 0.02])
        return replace(imu, gyro=imu.gyro * scale) if rng.random() > 0.33 else None

    clip = render_plane_clip().map_values("imu", corrupt_sample)
    clip.assert_accurate(clip.calibrate_offline().get_rig_values(), max_rotation_deg=0.4, max_offset_ms=1)


@pytest.mark.parametrize(("sway_deg", "expected_axes"), [((0, 10, 0), ("x", "z")), ((0, 0, 10), ("x", "y"))])
def test_excitation_about_one_axis_is_rejected(sway_deg, expected_axes):
    result = render_plane_clip(sway_deg=sway_deg).calibrate_offline()
    assert result.get_rig_values() == {}
    assert result.visible.unexcited_axes == expected_axes


def test_periodic_motion_is_rejected_as_ambiguous():
    assert "periodic" in render_plane_clip(sway_hz=1).calibrate_offline().visible.rejection_reason


@pytest.mark.parametrize(
    ("sensor", "transform", "expected_reason"),
    [
        ("imu", lambda imu: replace(imu, gyro=np.degrees(imu.gyro)), "rad/s"),
        ("imu", lambda imu: replace(imu, gyro=imu.gyro * [1, 1, -1]), ""),
        ("imu", lambda imu: replace(imu, gyro=np.zeros(3)), "insufficient excitation"),
        ("imu", lambda imu: replace(imu, stamp_ns=1), "less than 1 s of IMU data"),
        ("imu", lambda imu: None if imu.stamp_ns % (NANOSECONDS_PER_SECOND // 2) else imu, "no continuous"),
        ("visible", lambda frame: replace(frame, image=np.full_like(frame.image, 90)), "trackable corners"),
        ("visible", lambda frame: replace(frame, image=frame.image[:2, :3]), "trackable corners"),
        ("visible_info", lambda _: None, "uncalibrated"),
    ],
)
def test_invalid_input_is_rejected(sensor, transform, expected_reason):
    result = render_plane_clip().map_values(sensor, transform).calibrate_offline().visible
    assert not result.trusted
    assert expected_reason in result.rejection_reason


def test_interleaved_imu_streams_are_rejected_but_a_looping_one_is_not():
    def calibrate_from_stamps(stamps_ms):
        samples = (ImuSample(10**6 * int(stamp), np.full(3, stamp), np.ones(3)) for stamp in stamps_ms)
        readings = (Reading(0, "imu", sample) for sample in samples)
        return calibrate_from_readings(Calibrator(CalibrationConfig()), readings)

    stamps_ms = np.arange(5, 1000, 5)
    assert not calibrate_from_stamps(np.tile(stamps_ms, 8)).visible.trusted
    with pytest.raises(InputError, match="stamps run backwards"):
        calibrate_from_stamps(np.column_stack([stamps_ms + 300, stamps_ms]).ravel())
