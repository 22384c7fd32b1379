"""Conversion between a Kalibr camchain and rig values.

Rig values are a dict with the rig file's keys, in which `visible` and `thermal` are CameraIntrinsics.
Kalibr's `timeshift_cam_imu` has the same sign as `time_offset_s`.
"""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from efvs_fusion.calibration.intrinsics import CameraIntrinsics, parse_matrix
from efvs_fusion.errors import InputError
from efvs_fusion.topics import DEFAULT_NAMESPACE, INPUT_TOPICS, THERMAL_NAME_PATTERN
from efvs_fusion.utils.files import prefix_errors

log = logging.getLogger(__name__)

DISTORTION_COEFFICIENT_COUNT = 4


@dataclass
class _ChainCamera:
    """One camera of a camchain. Transforms are (4, 4), and None stands for a value that the file omits."""

    name: str
    topic: str
    intrinsics: CameraIntrinsics
    camera_from_imu: np.ndarray | None = None
    camera_from_cam0: np.ndarray | None = None
    time_shift_s: float | None = None


def parse_camchain(camchain: dict[str, Any]) -> dict[str, Any]:
    """Return the rig values that a camchain defines."""
    cameras = _assign_roles(_parse_cameras(camchain))
    assignments = [f"{camera.name} as {role}" for role, camera in cameras.items()]
    log.info("camchain: using %s", " and ".join(assignments))

    values: dict[str, Any] = {role: camera.intrinsics for role, camera in cameras.items()}
    visible = cameras.get("visible")
    thermal = cameras.get("thermal")
    if visible is None:
        return values
    if visible.camera_from_imu is not None:
        values["rotation_camera_imu"] = visible.camera_from_imu[:3, :3].tolist()
        if visible.camera_from_imu[:3, 3].any():  # Zero stands for unknown, as `make_camchain` writes it.
            values["translation_camera_imu"] = visible.camera_from_imu[:3, 3].tolist()
    if thermal and (visible_from_thermal := _compute_relative_rotation(visible, thermal)) is not None:
        values["rotation_visible_thermal"] = visible_from_thermal.tolist()
    if visible.time_shift_s is not None:
        values["time_offset_s"] = visible.time_shift_s
        if thermal and thermal.time_shift_s is not None:
            values["thermal_time_offset_s"] = visible.time_shift_s - thermal.time_shift_s
    return values


def make_camchain(values: dict[str, Any]) -> dict[str, Any]:
    """Return a camchain with the visible camera as `cam0` and the thermal one, at zero baseline, as `cam1`.

    An entry is omitted unless the rig values determine it.
    """
    if values.get("visible") is None:
        raise InputError("a camchain needs the visible camera's intrinsics, and the rig has none")
    visible = _make_camera_entry("visible", values["visible"])
    visible_from_imu = None
    if "rotation_camera_imu" in values:
        visible_from_imu = np.eye(4)
        visible_from_imu[:3, :3] = values["rotation_camera_imu"]
        visible_from_imu[:3, 3] = values.get("translation_camera_imu", 0)
        visible["T_cam_imu"] = visible_from_imu.tolist()
    if "time_offset_s" in values:
        visible["timeshift_cam_imu"] = values["time_offset_s"]
    if values.get("thermal") is None:
        return {"cam0": visible}

    thermal = _make_camera_entry("thermal", values["thermal"])
    if "rotation_visible_thermal" in values:
        thermal_from_visible = np.eye(4)
        thermal_from_visible[:3, :3] = np.transpose(values["rotation_visible_thermal"])
        if visible_from_imu is not None:
            thermal["T_cam_imu"] = (thermal_from_visible @ visible_from_imu).tolist()
        thermal["T_cn_cnm1"] = thermal_from_visible.tolist()
    if "time_offset_s" in values and "thermal_time_offset_s" in values:
        thermal["timeshift_cam_imu"] = values["time_offset_s"] - values["thermal_time_offset_s"]
    return {"cam0": visible, "cam1": thermal}


def _parse_cameras(camchain: dict[str, Any]) -> list[_ChainCamera]:
    cameras: list[_ChainCamera] = []
    while (name := f"cam{len(cameras)}") in camchain:
        with prefix_errors(name):
            cameras.append(_parse_camera(name, camchain[name], previous=cameras[-1] if cameras else None))
    return cameras


def _parse_camera(name: str, entry: Any, previous: _ChainCamera | None) -> _ChainCamera:
    intrinsics = CameraIntrinsics.from_external_format(entry)
    camera = _ChainCamera(name, str(entry.get("rostopic")), intrinsics)
    if "T_cam_imu" in entry:
        camera.camera_from_imu = _parse_transform(entry, "T_cam_imu")
    elif "T_imu_cam" in entry:
        camera.camera_from_imu = np.linalg.pinv(_parse_transform(entry, "T_imu_cam"))
    if previous is None:
        camera.camera_from_cam0 = np.eye(4)
    elif "T_cn_cnm1" in entry and previous.camera_from_cam0 is not None:
        camera.camera_from_cam0 = _parse_transform(entry, "T_cn_cnm1") @ previous.camera_from_cam0
    if "timeshift_cam_imu" in entry:
        camera.time_shift_s = parse_matrix(entry, "timeshift_cam_imu", 1).item()
    return camera


def _parse_transform(entry: dict[str, Any], key: str) -> np.ndarray:
    return parse_matrix(entry, key, 16).reshape(4, 4)


def _assign_roles(cameras: list[_ChainCamera]) -> dict[str, _ChainCamera]:
    """Select the thermal camera by its topic, or else as `cam1`. The first other camera is the visible."""
    thermal = next((camera for camera in cameras if THERMAL_NAME_PATTERN.search(camera.topic)), None)
    if thermal is None and len(cameras) > 1:
        thermal = cameras[1]
    visible = next((camera for camera in cameras if camera is not thermal), None)
    return {role: camera for role, camera in (("visible", visible), ("thermal", thermal)) if camera}


def _compute_relative_rotation(visible: _ChainCamera, thermal: _ChainCamera) -> np.ndarray | None:
    """Return the (3, 3) visible_from_thermal, through `cam0` or else through the IMU."""
    for visible_from_reference, thermal_from_reference in (
        (visible.camera_from_cam0, thermal.camera_from_cam0),
        (visible.camera_from_imu, thermal.camera_from_imu),
    ):
        if visible_from_reference is not None and thermal_from_reference is not None:
            return visible_from_reference[:3, :3] @ thermal_from_reference[:3, :3].T
    return None


def _make_camera_entry(name: str, intrinsics: CameraIntrinsics) -> dict[str, Any]:
    if any(intrinsics.distortion[DISTORTION_COEFFICIENT_COUNT:]):
        raise InputError(f"Kalibr's distortion models have four coefficients, and the {name} camera has more")
    padded_distortion = [*intrinsics.distortion, *[0.0] * DISTORTION_COEFFICIENT_COUNT]
    return {
        "camera_model": "pinhole",
        "intrinsics": [*intrinsics.focal_length, *intrinsics.principal_point],
        "distortion_model": "equidistant" if intrinsics.distortion_model == "equidistant" else "radtan",
        "distortion_coeffs": padded_distortion[:DISTORTION_COEFFICIENT_COUNT],
        "resolution": list(intrinsics.size),
        "rostopic": f"/{DEFAULT_NAMESPACE}/{INPUT_TOPICS[name]}",
    }
