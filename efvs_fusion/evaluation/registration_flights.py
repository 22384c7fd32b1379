"""Registration benchmarks on whole flights. Each returns its metrics by name, in visible pixels."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.spatial.distance import cdist

from efvs_fusion.config import CalibrationConfig, Config
from efvs_fusion.evaluation.alignment_error import UNIT_GRID, compute_transfer_residuals
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import (
    Size,
    get_image_corners,
    transform_points,
)
from efvs_fusion.io.factory import open_recording
from efvs_fusion.io.images import list_image_pairs
from efvs_fusion.pipeline.sequence import SequencePipeline
from efvs_fusion.sensors.synchronizer import FramePair
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, Reading
from efvs_fusion.simulation.bag_export import make_ground_truth_rig
from efvs_fusion.simulation.low_flight import LowFlightScenario, LowFlightSimulator
from efvs_fusion.simulation.simulator import ApproachSimulator, Scenario, convert_to_time_s

HELD_OUT_SEED = 100  # No network is trained on this seed.
APPROACH_SCENARIO = Scenario(seed=HELD_OUT_SEED, duration_s=8)
YAW_SCENARIO = Scenario(seed=HELD_OUT_SEED, duration_s=2, thermal_hz=9, yaw_rate_dps=30)
LOW_FLIGHT_SCENARIO = LowFlightScenario(seed=HELD_OUT_SEED, duration_s=6)

SEARCH_FLIGHT_RATE_HZ = 5
MAX_PERSON_ERROR_PX = 25


def evaluate_approach(config: Config, scenario: Scenario = APPROACH_SCENARIO) -> dict[str, float]:
    """Return the corner error of the mount's homography on an approach with CameraInfo and no rig file."""
    simulator = ApproachSimulator(scenario)
    corners = get_image_corners(simulator.visible_camera.size)
    residuals_px = []
    is_trusted = []
    for pair, alignment in _list_alignments(_make_pipeline(config), _list_approach_readings(scenario)):
        assert pair.visible
        reference = simulator.compute_ground_truth(convert_to_time_s(pair.visible.stamp_ns)).homography
        residuals_px.append(compute_transfer_residuals(alignment.visible_from_thermal, reference, corners))
        is_trusted.append(alignment.trusted)

    trusted_residuals_px = np.array(residuals_px)[is_trusted]
    jitter_px = np.linalg.norm(np.diff(trusted_residuals_px, axis=0), axis=2)
    return {
        "simulated approach, corners": float(np.linalg.norm(trusted_residuals_px, axis=2).mean()),
        "simulated approach, jitter": float(np.sqrt(np.mean(jitter_px**2))),
        "simulated approach, trusted": float(np.mean(is_trusted)),
    }


def evaluate_turn(config: Config, scenario: Scenario = YAW_SCENARIO) -> dict[str, float]:
    """Return the mean error on the ground in a fast turn, with a slow thermal camera and a rig file."""
    simulator = ApproachSimulator(scenario)
    with TemporaryDirectory() as directory:
        rig_path = Path(directory, "rig.yaml")
        make_ground_truth_rig(simulator).save(rig_path)
        pipeline = _make_pipeline(config, str(rig_path))
    error_px, _ = _measure_scene_errors(simulator, pipeline, _list_approach_readings(scenario))
    return {"simulated turn, ground": error_px}


def evaluate_low_flight(
    config: Config, scenario: LowFlightScenario = LOW_FLIGHT_SCENARIO
) -> dict[str, float]:
    """Return the mean error over buildings, with all three terms and with the homography alone."""
    simulator = LowFlightSimulator(scenario)
    errors_px = _measure_scene_errors(simulator, _make_pipeline(config), simulator.generate_readings())
    return {"simulated low flight": errors_px[0], "simulated low flight, homography alone": errors_px[1]}


def evaluate_search_flight(data_directory: Path, config: Config) -> dict[str, float]:
    """Return the errors at the people of a real flight, on frames with as many boxes in both cameras.

    A person's error is the distance from the warped center of the thermal box to the nearest visible one.
    """
    directory = data_directory / "flight" / "wisard"
    recording = open_recording(directory, {}, frame_rates_hz={"visible": SEARCH_FLIGHT_RATE_HZ})
    pipeline = SequencePipeline(config)
    pipeline.measure_time_offset(recording.read_readings())
    names = list(list_image_pairs(directory / "thermal", directory / "visible"))
    start_ns = next(recording.read_readings()).value.stamp_ns

    def read_person_centers(camera: str, frame: Frame) -> np.ndarray:
        time_s = (frame.stamp_ns - frame.clock_shift_ns - start_ns) / NANOSECONDS_PER_SECOND
        name = names[round(time_s * SEARCH_FLIGHT_RATE_HZ)]
        return _read_box_centers(directory.with_name("wisard_boxes") / camera / f"{name}.txt", frame.size)

    errors_px: list[float] = []
    trusted_errors_px: list[float] = []
    trusted_count = 0
    for pair, alignment in _list_alignments(pipeline, recording.read_readings()):
        assert pair.thermal
        assert pair.visible
        alignment = alignment.compensate_motion(pair.motion, pair.visible.stamp_ns)
        trusted_count += alignment.trusted
        thermal_centers = read_person_centers("thermal", pair.thermal)
        visible_centers = read_person_centers("visible", pair.visible)
        if len(thermal_centers) == len(visible_centers) > 0:
            distances_px = cdist(alignment.transform_points(thermal_centers), visible_centers).min(axis=1)
            errors_px.extend(distances_px)
            trusted_errors_px.extend(distances_px if alignment.trusted else [])
    outlier_count = sum(error_px > MAX_PERSON_ERROR_PX for error_px in trusted_errors_px)
    return {
        "search flight, median": float(np.median(errors_px)),
        "search flight, 90th percentile": float(np.percentile(errors_px, 90)),
        "search flight, trusted": trusted_count / len(names),
        "search flight, trusted and over 25 px": float(outlier_count / max(len(trusted_errors_px), 1)),
    }


def _list_alignments(
    pipeline: SequencePipeline, readings: Iterable[Reading]
) -> Iterator[tuple[FramePair, Alignment]]:
    """Yield each pair that has both frames, with the alignment in force."""
    for registered in pipeline.register_pairs(readings):
        if registered.alignment and registered.pair.thermal and registered.pair.visible:
            yield registered.pair, registered.alignment


def _read_box_centers(path: Path, size: Size) -> np.ndarray:
    """Return the (N, 2) centers of a YOLO label file's boxes, in pixels."""
    fractions = [line.split()[1:3] for line in path.read_text().splitlines() if line.strip()]
    return np.array(fractions, float).reshape(-1, 2) * size - 0.5


def _make_pipeline(config: Config, rig: str = "") -> SequencePipeline:
    calibration = CalibrationConfig(rig=rig, self_calibrate=False)
    return SequencePipeline(config.model_copy(update={"calibration": calibration}))


def _measure_scene_errors(
    simulator: ApproachSimulator | LowFlightSimulator, pipeline: SequencePipeline, readings: Iterable[Reading]
) -> tuple[float, float]:
    """Return the mean error of scene points with the whole alignment, and with only its homography."""
    visible_points = UNIT_GRID * simulator.visible_camera.size
    residuals_px = []
    for pair, alignment in _list_alignments(pipeline, readings):
        assert pair.thermal
        assert pair.visible
        thermal_ns = pair.thermal.stamp_ns + pair.time_offset_ns
        thermal_points = simulator.find_thermal_points(visible_points, pair.visible.stamp_ns, thermal_ns)
        is_in_view = ((thermal_points >= 0) & (thermal_points < pair.thermal.size)).all(axis=1)
        compensated = alignment.compensate_motion(pair.motion, pair.visible.stamp_ns)
        estimates = [
            compensated.transform_points(thermal_points[is_in_view]),
            transform_points(alignment.visible_from_thermal, thermal_points[is_in_view]),
        ]
        residuals_px.append(estimates - visible_points[is_in_view])
    error_px, homography_error_px = np.linalg.norm(np.hstack(residuals_px), axis=2).mean(axis=1).tolist()
    return error_px, homography_error_px


@cache
def _list_approach_readings(scenario: Scenario) -> list[Reading]:
    return list(ApproachSimulator(scenario).generate_recording())
