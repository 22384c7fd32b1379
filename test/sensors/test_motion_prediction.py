"""The motion between a pair's exposures, as the fusion node's front end predicts it."""

import numpy as np
import pytest
from support.registration import compute_position_px, render_moving_view

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.calibration.rig import Rig
from efvs_fusion.config import CalibrationConfig
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import transform_points
from efvs_fusion.sensors.frontend import SensorFrontend
from efvs_fusion.sensors.synchronizer import FrameSynchronizer
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuSample, Reading

PERIOD_NS = NANOSECONDS_PER_SECOND // 30
CAMERA = Camera((320, 240), np.array([[300.0, 0, 160], [0, 300, 120], [0, 0, 1]]))
CENTER = np.array([[160.0, 120.0]])


@pytest.mark.parametrize("has_gyro", [False, True])
@pytest.mark.parametrize(("thermal_stride", "max_error_px"), [(1, 0.35), (3, 0.15)])
def test_translation_is_compensated(has_gyro, thermal_stride, max_error_px):
    """The rig translates without rotating. Thermal exposures precede the visible ones by 15 ms."""
    rng = np.random.default_rng(0)
    rig = Rig(version=1, rotation_camera_imu=np.eye(3).tolist())
    calibrator = Calibrator(CalibrationConfig(self_calibrate=False), rig)
    calibrator.set_camera("visible", CAMERA)
    frontend = SensorFrontend(calibrator, FrameSynchronizer(5 * PERIOD_NS))
    pairs = []
    for index in range(3000, 3090):
        stamp_ns = index * PERIOD_NS
        if has_gyro:
            sample = ImuSample(stamp_ns, rng.normal(0, 1e-3, 3), rng.normal([0, 0, 9.81], 0.01), np.eye(3))
            frontend.add_reading(Reading(stamp_ns, "imu", sample))
        for camera, exposure_ns in ("thermal", stamp_ns - 15_000_000), ("visible", stamp_ns):
            if camera == "visible" or index % thermal_stride == 0:
                image = render_moving_view(camera, exposure_ns / NANOSECONDS_PER_SECOND)
                pairs += frontend.add_reading(Reading(stamp_ns, camera, Frame(exposure_ns, image)))

    shifts_px, errors_px = [], []
    for pair in pairs[40:]:
        assert bool(pair.attitude) == has_gyro
        start, end = (compute_position_px(frame.stamp_ns / 1e9) for frame in (pair.thermal, pair.visible))
        shifts_px.append(np.linalg.norm(end - start))
        errors_px.append(
            np.linalg.norm(transform_points(pair.motion.homography, CENTER) - CENTER + end - start)
        )
    assert np.mean(errors_px) < max_error_px < np.mean(shifts_px) / 3
