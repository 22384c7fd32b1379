"""Recordings with a known camera-IMU calibration, and rigs for the file-format tests."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.calibration.offline import calibrate_from_readings
from efvs_fusion.calibration.rig import Rig
from efvs_fusion.config import CalibrationConfig
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuSample, Reading

INTRINSICS = {"size": [640, 512], "focal_length": [440, 441], "principal_point": [320, 250]}

PLANE_CAMERA = Camera.from_field_of_view((400, 300), 55)
PLANE_START_NS = 100 * NANOSECONDS_PER_SECOND
PLANE_DURATION_S = 4
IMU_RATE_HZ = 200
IMU_SAMPLES_PER_FRAME = 10
TEXTURE_SIZE = 1024


@dataclass(frozen=True)
class CalibrationClip:
    """Sensor readings and their true calibration."""

    readings: list[Reading]
    camera_from_imu: np.ndarray
    time_offset_s: float
    gyro_bias: np.ndarray

    def map_values(self, sensor, transform):
        """Return the clip with `transform` applied to one sensor's values. A result of None is dropped."""
        readings = [
            reading._replace(value=transform(reading.value)) if reading.sensor == sensor else reading
            for reading in self.readings
        ]
        return replace(self, readings=[reading for reading in readings if reading.value is not None])

    def remount_imu(self, seed, delay_s):
        """Return the same motion as measured by an IMU with random axes and a delayed clock."""
        new_from_old = Rotation.random(random_state=seed).as_matrix()
        delay_ns = round(delay_s * NANOSECONDS_PER_SECOND)

        def transform_sample(imu):
            return ImuSample(imu.stamp_ns + delay_ns, new_from_old @ imu.gyro, new_from_old @ imu.accel)

        return CalibrationClip(
            self.map_values("imu", transform_sample).readings,
            self.camera_from_imu @ new_from_old.T,
            self.time_offset_s + delay_s,
            new_from_old @ self.gyro_bias,
        )

    def calibrate_offline(self):
        return calibrate_from_readings(Calibrator(CalibrationConfig()), self.readings)

    def assert_accurate(self, rig_values, max_rotation_deg, max_offset_ms, max_bias=0.002):
        """Assert that the estimates are this close to the truth. Run pytest with -s to see the errors."""
        rotation_error = Rotation.from_matrix(rig_values["rotation_camera_imu"] @ self.camera_from_imu.T)
        rotation_error_deg = np.degrees(rotation_error.magnitude())
        offset_error_ms = abs(rig_values["time_offset_s"] - self.time_offset_s) * 1000
        bias_error = np.linalg.norm(rig_values["gyro_bias"] - self.gyro_bias)
        print(f"{rotation_error_deg:.2f} degrees, {offset_error_ms:.2f} ms, {bias_error:.4f} rad/s")
        assert rotation_error_deg < max_rotation_deg, rotation_error_deg
        assert offset_error_ms < max_offset_ms, offset_error_ms
        assert bias_error < max_bias, bias_error


@cache
def render_plane_clip(
    seed=0, height_m=300, speed_mps=30, sway_deg=(5, 5, 5), shake_m=0, orbit_ratio=0, sway_hz=None
):
    """Return a clip of a camera that faces a textured plane, with an IMU in the same axes.

    With `orbit_ratio` near 1, translation cancels the image motion of pan and tilt. With `sway_hz`, the
    rotation is periodic.
    """
    rng = np.random.default_rng(seed)
    octaves = [
        cv2.resize(rng.normal(size=(size, size)), (TEXTURE_SIZE, TEXTURE_SIZE)) for size in (16, 64, 200)
    ]
    texture = 128 + 20 * sum(octaves)
    frequencies_hz = np.full((1, 3), sway_hz) if sway_hz else rng.uniform(0.7, 1.3, (2, 3)) * [[0.3], [0.7]]
    phases_rad = rng.uniform(0, 7, frequencies_hz.shape)
    gyro_bias = rng.normal(0, 0.02, 3)
    texel_size_m = height_m / PLANE_CAMERA.matrix[0, 0]
    texture_origin = np.array([-1, -1, 0]) * TEXTURE_SIZE / 2 * texel_size_m

    def compute_attitude(time_s):
        waveform = np.sin(2 * np.pi * frequencies_hz * time_s + phases_rad).mean(axis=0)
        return Rotation.from_rotvec(np.multiply(sway_deg, waveform), degrees=True)

    def measure_gyro(time_s):
        rotation = compute_attitude(time_s - 1e-4).inv() * compute_attitude(time_s + 1e-4)
        return rotation.as_rotvec() / 2e-4 + rng.normal(gyro_bias, 0.002)

    def render_image(time_s):
        world_from_camera = compute_attitude(time_s)
        position = shake_m * np.sin(np.multiply([2, 2.7, 1.6], time_s)) - [0, speed_mps * time_s, height_m]
        position -= orbit_ratio * height_m * (world_from_camera.apply([0, 0, 1]) - [0, 0, 1])
        ray_from_texel = np.column_stack([texel_size_m * np.eye(3, 2), texture_origin - position])
        pixel_from_texel = PLANE_CAMERA.matrix @ world_from_camera.as_matrix().T @ ray_from_texel
        image = cv2.warpPerspective(
            texture, pixel_from_texel, PLANE_CAMERA.size, borderMode=cv2.BORDER_REFLECT
        )
        return rng.normal(image, 2).clip(0, 255).astype(np.uint8)

    readings = [Reading(0, "visible_info", PLANE_CAMERA)]
    for index in range(PLANE_DURATION_S * IMU_RATE_HZ):
        time_s = index / IMU_RATE_HZ
        stamp_ns = PLANE_START_NS + index * NANOSECONDS_PER_SECOND // IMU_RATE_HZ
        sample = ImuSample(stamp_ns, measure_gyro(time_s), np.array([0, 0, -9.8]))
        readings.append(Reading(stamp_ns, "imu", sample))
        if index % IMU_SAMPLES_PER_FRAME == 0:
            readings.append(Reading(stamp_ns, "visible", Frame(stamp_ns, render_image(time_s))))
    return CalibrationClip(readings, np.eye(3), 0.0, gyro_bias)


def make_random_rig(seed):
    rng = np.random.default_rng(seed)
    visible_from_thermal, camera_from_imu = Rotation.random(2, random_state=seed).as_matrix().tolist()
    return Rig(
        version=1,
        visible=INTRINSICS | {"distortion": rng.normal(0, 0.01, 4).tolist()},
        thermal=INTRINSICS | {"distortion_model": "equidistant", "distortion": [0.1, 0, 0, 0]},
        rotation_visible_thermal=visible_from_thermal,
        rotation_camera_imu=camera_from_imu,
        translation_camera_imu=rng.normal(size=3).tolist(),
        time_offset_s=rng.normal(),
        thermal_time_offset_s=rng.normal(),
    )
