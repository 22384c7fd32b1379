"""The rig file: the intrinsics, extrinsics, time offsets and gyro bias that are known before a flight."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator

from efvs_fusion.calibration.intrinsics import CameraIntrinsics
from efvs_fusion.calibration.kalibr import make_camchain, parse_camchain
from efvs_fusion.config import StrictModel, validate_model
from efvs_fusion.errors import InputError, validate_names
from efvs_fusion.topics import CAMERA_NAMES, THERMAL_NAME_PATTERN
from efvs_fusion.utils.files import prefix_errors, read_yaml, write_yaml

log = logging.getLogger(__name__)

Vector = tuple[float, float, float]
Matrix = tuple[Vector, Vector, Vector]

OPTICAL_FROM_BODY: Matrix = ((0, -1, 0), (0, 0, -1), (1, 0, 0))  # Forward-left-up to right-down-forward.
OPTICAL_FROM_FRD: Matrix = ((0, 1, 0), (0, 0, 1), (1, 0, 0))  # From forward-right-down, as PX4 uses.
IDENTITY_ROTATION: Matrix = ((1, 0, 0), (0, 1, 0), (0, 0, 1))
ORTHONORMALITY_TOLERANCE = 0.01


def _validate_rotation(rows: Matrix) -> Matrix:
    matrix = np.array(rows)
    is_orthonormal = np.allclose(matrix @ matrix.T, np.eye(3), atol=ORTHONORMALITY_TOLERANCE)
    if not is_orthonormal or np.linalg.det(matrix) < 0:
        raise ValueError("not a rotation matrix")
    return rows


RotationMatrix = Annotated[Matrix, AfterValidator(_validate_rotation)]


class Rig(StrictModel):
    """The field names are public: they are the keys of the rig file.

    The visible camera is the reference. `camera` means that one, and time offsets are from its clock.
    """

    version: Literal[1]
    visible: CameraIntrinsics | None = None
    thermal: CameraIntrinsics | None = None
    rotation_visible_thermal: RotationMatrix = IDENTITY_ROTATION
    thermal_time_offset_s: float = 0.0  # t_thermal = t_camera + offset
    rotation_camera_imu: RotationMatrix = OPTICAL_FROM_BODY
    translation_camera_imu: Vector = (0, 0, 0)  # The IMU's position in the camera's axes, in meters.
    time_offset_s: float = 0.0  # t_imu = t_camera + offset
    gyro_bias: Vector = (0, 0, 0)  # rad/s, in the IMU's axes.

    @classmethod
    def from_parameter(cls, value: str) -> "Rig":
        """Load the file that the `rig` parameter names, or return the default rig if it is empty."""
        return cls.load(Path(value).expanduser()) if value else cls(version=1)

    @classmethod
    def load(cls, path: Path) -> "Rig":
        """Read a rig file, a Kalibr camchain or one camera's camera_info file."""
        values = read_yaml(path)
        with prefix_errors(path):
            if not isinstance(values, dict):
                raise InputError("not a rig file, a Kalibr camchain or a camera_info file")
            if "cam0" in values:
                return cls(version=1).copy_with_values(**parse_camchain(values))
            if "camera_matrix" in values or "intrinsics" in values:
                return cls(version=1).copy_with_values(**_parse_camera_file(values, path))
            return validate_model(cls, _parse_rig_file(values, path))

    def dump_explicit_values(self) -> dict[str, Any]:
        """Return the fields that were configured or estimated, as JSON types, without the defaults."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True)

    def copy_with_values(self, **values: Any) -> "Rig":
        """Return a validated copy in which these fields are set."""
        return validate_model(Rig, self.dump_explicit_values() | values)

    def to_camchain(self) -> dict[str, Any]:
        """Return the explicit values as a Kalibr camchain."""
        return make_camchain({name: value for name, value in self if name in self.model_fields_set})

    def save(self, path: Path, as_camchain: bool = False) -> None:
        write_yaml(path, self.to_camchain() if as_camchain else self.dump_explicit_values())


def _parse_camera_file(values: dict[str, Any], path: Path) -> dict[str, CameraIntrinsics]:
    """Return the intrinsics under `thermal` if the file name or `camera_name` suggests it, else `visible`."""
    is_thermal = THERMAL_NAME_PATTERN.search(f"{path.stem} {values.get('camera_name')}")
    name = "thermal" if is_thermal else "visible"
    log.info("%s: using these intrinsics for the %s camera", path, name)
    return {name: CameraIntrinsics.from_external_format(values)}


def _parse_rig_file(values: dict[str, Any], path: Path) -> dict[str, Any]:
    """Check the version and the keys, and load the camera_info files named relative to `path`."""
    values = values.copy()
    if "version" in values:
        if values["version"] not in (1, "1"):
            raise InputError(f"version {values['version']!r} is unknown; this release reads `version: 1`")
        values["version"] = 1
    validate_names(values, list(Rig.model_fields), "key")
    for name in CAMERA_NAMES:
        entry = values.get(name)
        if isinstance(entry, str):
            values[name] = CameraIntrinsics.load(path.parent / Path(entry).expanduser())
        elif isinstance(entry, dict):
            validate_names(entry, list(CameraIntrinsics.model_fields), f"{name} key")
    return values
