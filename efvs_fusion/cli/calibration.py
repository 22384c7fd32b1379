"""Commands that estimate, check and convert a rig's calibration: `calibrate`, `survey` and `rig`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from efvs_fusion.cli.arguments import (
    add_json_argument,
    add_parameter_arguments,
    add_recording_arguments,
    load_config,
    make_number_parser,
    open_input_recording,
)
from efvs_fusion.cli.command import Command
from efvs_fusion.cli.output import print_result
from efvs_fusion.cli.overwrite import validate_outputs
from efvs_fusion.errors import InputError
from efvs_fusion.io.parameter_files import list_rig_files
from efvs_fusion.utils.files import prefix_errors

if TYPE_CHECKING:
    from efvs_fusion.calibration.rig import Rig
    from efvs_fusion.calibration.validation import RigCalibrationResult


def add_calibrate_arguments(parser: ArgumentParser) -> None:
    add_parameter_arguments(parser, "rig")
    add_recording_arguments(parser)
    _add_rig_output_arguments(parser)


def run_calibrate_command(args: Namespace) -> None:
    from efvs_fusion.calibration.calibrator import Calibrator
    from efvs_fusion.calibration.offline import calibrate_from_readings
    from efvs_fusion.io.factory import list_recording_paths

    _validate_rig_output(args, list_recording_paths(args.input))
    calibrator = Calibrator(load_config(args).calibration)
    recording = open_input_recording(args, required_sensors=("visible", "imu"))
    result = calibrate_from_readings(calibrator, recording.read_readings())
    calibrated_rig = calibrator.build_full_rig().copy_with_values(**result.get_rig_values())
    _print_values(args, _describe_calibration(calibrator.rig, result, "thermal" in recording.sensors))
    _save_rig(args, calibrated_rig, result.visible.rejection_reason)


def _describe_calibration(rig: "Rig", result: "RigCalibrationResult", has_thermal: bool) -> dict[str, Any]:
    """Return the output of `calibrate`: the estimates, trusted or not, or else the values of `rig`."""
    visible = result.visible
    thermal_reason = result.thermal.rejection_reason or visible.rejection_reason or None
    return {
        **rig.model_dump(mode="json", include={"rotation_camera_imu", "time_offset_s", "gyro_bias"}),
        "thermal_time_offset_s": None,
        **result.get_rig_values(trusted_only=False),
        "trusted": visible.trusted,
        "reason": visible.rejection_reason or None,
        "missing_motion": list(visible.unexcited_axes),
        "thermal_trusted": visible.trusted and result.thermal.trusted,
        "thermal_reason": thermal_reason if has_thermal else None,
        "uncertainty": {name: float(f"{error:.2g}") for name, error in result.get_standard_errors().items()},
    }


def add_survey_arguments(parser: ArgumentParser) -> None:
    add_parameter_arguments(parser, "rig")
    parser.add_argument(
        "points",
        type=Path,
        metavar="CSV",
        help="table with a header: name, and x, y, z in two or all of world, imu and camera, as in `world_x`",
    )
    parser.add_argument(
        "--tolerance",
        type=make_number_parser(0.0),
        default=0.02,
        metavar="M",
        help="maximum residual of a trusted result, in meters (default: %(default)s)",
    )
    _add_rig_output_arguments(parser)


def run_survey_command(args: Namespace) -> None:
    from efvs_fusion.calibration.rig import Rig
    from efvs_fusion.calibration.survey import solve_survey
    from efvs_fusion.calibration.survey_file import read_survey_points

    _validate_rig_output(args, [args.points])
    rig = Rig.from_parameter(load_config(args).calibration.rig)
    points = read_survey_points(args.points)
    with prefix_errors(args.points):
        transforms = solve_survey(points)

    values: dict[str, Any] = {
        name: {
            "rotation": transform.rotation.round(9).tolist(),
            "translation": transform.translation.round(6).tolist(),
            "residuals": [{"name": point, "m": round(error_m, 6)} for point, error_m in transform.residuals],
        }
        for name, transform in transforms.items()
    }
    residuals = [residual for transform in transforms.values() for residual in transform.residuals]
    rejection_reason = _check_residuals(residuals, args.tolerance)
    values |= {"trusted": not rejection_reason, "reason": rejection_reason or None}

    if camera_from_imu := values.get("camera_from_imu"):
        rig = rig.copy_with_values(
            rotation_camera_imu=camera_from_imu["rotation"],
            translation_camera_imu=camera_from_imu["translation"],
        )
    else:
        rejection_reason = "a rig needs both imu and camera coordinates"
    _print_values(args, values)
    _save_rig(args, rig, rejection_reason)


def _check_residuals(residuals: list[tuple[str, float]], tolerance_m: float) -> str:
    """Return the reason to reject a survey with these (point name, meters) residuals, or an empty string."""
    max_residual_m, point = max((residual_m, point) for point, residual_m in residuals)
    if max_residual_m > tolerance_m:
        return (
            f"point '{point}' has a residual of {max_residual_m:.3f} m: "
            "check for a typing error, mixed units or left-handed axes, or raise --tolerance"
        )
    return ""


def add_rig_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="YAML", help="rig file, Kalibr camchain or camera_info file"
    )
    _add_rig_output_arguments(parser)


def run_rig_command(args: Namespace) -> None:
    from efvs_fusion.calibration.rig import Rig

    _validate_rig_output(args, list_rig_files(args.file))
    rig = Rig.load(args.file)
    _print_values(args, rig.dump_explicit_values())
    _save_rig(args, rig)


def _add_rig_output_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="YAML", help="rig file to write, if trusted")
    parser.add_argument("--kalibr", action="store_true", help="write it as a Kalibr camchain")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing file")
    add_json_argument(parser)


def _validate_rig_output(args: Namespace, input_paths: Iterable[Path]) -> None:
    """Reject an invalid `-o` before the computation starts."""
    path = args.output
    if path is None:
        if args.kalibr:
            raise InputError("--kalibr needs -o, the file to write")
        return
    if path.is_dir():
        raise InputError(f"{path} is a directory; -o takes a file name, such as {path / 'rig.yaml'}")
    validate_outputs(args, [path], input_paths)


def _print_values(args: Namespace, values: dict[str, Any]) -> None:
    nonempty_values = {key: value for key, value in values.items() if value not in (None, [], {})}
    text = yaml.safe_dump(nonempty_values, sort_keys=False, default_flow_style=None, width=200)
    print_result(args, values, text.rstrip())


def _save_rig(args: Namespace, rig: "Rig", rejection_reason: str = "") -> None:
    """Write the rig to `-o`, if that is set. A rejected calibration raises InputError instead."""
    if not args.output:
        return
    if rejection_reason:
        raise InputError(f"{args.output} was not written: {rejection_reason}")
    args.output.parent.mkdir(parents=True, exist_ok=True)
    rig.save(args.output, args.kalibr)


COMMANDS = [
    Command(
        "calibrate",
        "Estimate the camera-IMU rotation, the time offsets and the gyro bias from a recording's motion.",
        add_calibrate_arguments,
        run_calibrate_command,
    ),
    Command(
        "survey",
        "Solve the world, IMU and camera transforms from three or more surveyed points.",
        add_survey_arguments,
        run_survey_command,
    ),
    Command(
        "rig",
        "Validate a calibration file and print its values; with -o, convert it.",
        add_rig_arguments,
        run_rig_command,
    ),
]
