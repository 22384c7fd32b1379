"""The motion between a pair's two exposures, from the gyro and the visible camera's image motion."""

from collections.abc import Callable

import cv2
import numpy as np

from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.exposure_motion import ExposureMotion
from efvs_fusion.geometry.homography import get_quartile_points, transform_points
from efvs_fusion.sensors.image_motion import MotionHistory, compose_steps
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

# Takes two stamps, and returns the (3, 3) rotation between the camera's axes at them, if the gyro has it.
RotationQuery = Callable[[int, int], np.ndarray | None]

DIFFERENTIATION_STEP_NS = NANOSECONDS_PER_SECOND // 100
# Stamps jitter, and the velocity changes between frames and after the last one.
FRAME_INTERVAL_STD_FRACTION = 0.12
EXTRAPOLATION_STD_FRACTION = 0.4


def predict_motion(
    thermal_ns: int,
    visible_ns: int,
    history: MotionHistory,
    camera: Camera | None,
    get_rotation: RotationQuery,
) -> ExposureMotion:
    """Return the visible image's motion from `thermal_ns` to `visible_ns`, both on its clock.

    The gyro gives the rotation, also in fog and between frames. The images give whatever it does not
    explain, at a constant velocity: the flow that translation causes or, without a gyro, all the motion.
    """

    def integrate_gyro(start_ns: int, end_ns: int) -> np.ndarray:
        rotation = get_rotation(start_ns, end_ns) if camera else None
        if camera is None or rotation is None:
            return np.eye(3)
        return camera.matrix @ rotation @ np.linalg.inv(camera.matrix)

    drift = np.zeros((3, 3))  # Per nanosecond.
    timing_std_ns = 0.0
    steps = history.list_covering_steps(min(thermal_ns, visible_ns), max(thermal_ns, visible_ns))
    image_motion = compose_steps(steps)
    # A still view does not overrule the gyro: in fog, it may be the airframe or dirt on the window.
    if image_motion is not None and not np.array_equal(image_motion, np.eye(3)):
        start_ns, end_ns = steps[0].start_ns, steps[-1].end_ns
        unexplained = _undistort_motion(image_motion, camera) @ np.linalg.inv(
            integrate_gyro(start_ns, end_ns)
        )
        drift = (unexplained / np.cbrt(np.linalg.det(unexplained)) - np.eye(3)) / (end_ns - start_ns)
        timing_std_ns = FRAME_INTERVAL_STD_FRACTION * (end_ns - start_ns) / len(steps)
        timing_std_ns += EXTRAPOLATION_STD_FRACTION * max(thermal_ns - end_ns, 0)

    homography = (np.eye(3) + drift * (visible_ns - thermal_ns)) @ integrate_gyro(thermal_ns, visible_ns)
    gyro_step = integrate_gyro(thermal_ns - DIFFERENTIATION_STEP_NS, thermal_ns) - np.eye(3)
    velocity = (drift + gyro_step / DIFFERENTIATION_STEP_NS) * NANOSECONDS_PER_SECOND
    return ExposureMotion(homography, velocity, timing_std_ns / NANOSECONDS_PER_SECOND)


def _undistort_motion(motion: np.ndarray, camera: Camera | None) -> np.ndarray:
    if camera is None or not camera.is_distorted:
        return motion
    points = get_quartile_points(camera.size)
    undistorted = camera.undistort_points(np.vstack([points, transform_points(motion, points)]))
    sources, targets = np.split(undistorted.astype(np.float32), 2)
    return cv2.getPerspectiveTransform(sources, targets)
