"""One camera's intrinsics, in the rig file's format and in those of ROS, Kalibr and EuRoC."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from efvs_fusion.config import StrictModel, validate_model
from efvs_fusion.errors import InputError
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.utils.files import prefix_errors, read_yaml

DISTORTION_MODEL_ALIASES = {  # From other tools' names to those of ROS.
    "radtan": "plumb_bob",
    "radial-tangential": "plumb_bob",
    "none": "plumb_bob",
    "equi": "equidistant",
    "fisheye": "equidistant",
}


class CameraIntrinsics(StrictModel):
    """The field names are public: they are the keys under `visible` and `thermal` in the rig file."""

    size: tuple[PositiveInt, PositiveInt]  # Width and height.
    focal_length: tuple[PositiveFloat, PositiveFloat]  # fx and fy, in pixels.
    principal_point: tuple[float, float]  # cx and cy, in pixels.
    distortion_model: str = "plumb_bob"
    distortion: tuple[float, ...] = (0.0,) * 5  # In OpenCV's order.

    def model_post_init(self, _: Any) -> None:
        self.to_camera().validate_distortion()

    @classmethod
    def from_camera(cls, camera: Camera) -> "CameraIntrinsics":
        (fx, _, cx), (_, fy, cy), _ = camera.matrix.tolist()
        return cls._from_parameters(camera.size, [fx, fy, cx, cy], camera.distortion_model, camera.distortion)

    @classmethod
    def load(cls, path: Path) -> "CameraIntrinsics":
        """Read a YAML file in any format that `from_external_format` accepts."""
        values = read_yaml(path)
        with prefix_errors(path):
            return cls.from_external_format(values)

    @classmethod
    def from_external_format(cls, values: Any) -> "CameraIntrinsics":
        """Parse the contents of a camera_info file, a camera in a Kalibr camchain, or EuRoC's sensor.yaml."""
        if not isinstance(values, dict):
            raise InputError("expected a mapping with `camera_matrix` or `intrinsics`")
        camera_model = values.get("camera_model", "pinhole")
        if camera_model != "pinhole":
            raise InputError(f"camera_model is '{camera_model}', and only 'pinhole' is supported")
        distortion_model, distortion = _parse_distortion(values)

        if "intrinsics" in values:
            size = values.get("resolution")
            fx, fy, cx, cy = parse_matrix(values, "intrinsics", 4).tolist()
        else:
            size = [parse_matrix(values, key, 1).item() for key in ("image_width", "image_height")]
            (fx, _, cx), (_, fy, cy), _ = parse_matrix(values, "camera_matrix", 9).reshape(3, 3).tolist()
        return cls._from_parameters(size, [fx, fy, cx, cy], distortion_model, distortion)

    def to_camera(self) -> Camera:
        fx, fy = self.focal_length
        cx, cy = self.principal_point
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        return Camera(self.size, matrix, self.distortion_model, self.distortion)

    @classmethod
    def _from_parameters(
        cls, size: Any, pinhole_parameters: list[float], distortion_model: str, distortion: Sequence[float]
    ) -> "CameraIntrinsics":
        fx, fy, cx, cy = pinhole_parameters
        values = {
            "size": size,
            "focal_length": [fx, fy],
            "principal_point": [cx, cy],
            "distortion_model": distortion_model,
            "distortion": distortion,
        }
        return validate_model(cls, values)


def parse_matrix(values: dict[str, Any], key: str, element_count: int | None = None) -> np.ndarray:
    """Return `values[key]` flattened. It may be a number, a list, a list of rows or a mapping with `data`.

    Raise InputError unless its elements are finite and, if `element_count` is set, that many.
    """
    value = values.get(key)
    with suppress(TypeError, ValueError):
        elements = np.array(value.get("data") if isinstance(value, dict) else value, float).ravel()
        if np.isfinite(elements).all() and element_count in (None, len(elements)):
            return elements
    problem = "missing" if value is None else "invalid"
    expected = "a number" if element_count == 1 else f"{element_count or 'a list of'} numbers"
    raise InputError(f"{key}: {problem}; expected {expected}")


def _parse_distortion(values: dict[str, Any]) -> tuple[str, list[float]]:
    """Return the distortion model, by its ROS name, and its coefficients."""
    model = str(values.get("distortion_model", "plumb_bob"))
    key = "distortion_coeffs" if "distortion_coeffs" in values else "distortion_coefficients"
    coefficients = [] if model == "none" else parse_matrix(values, key).tolist()
    return DISTORTION_MODEL_ALIASES.get(model, model), coefficients
