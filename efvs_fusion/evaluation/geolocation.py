"""The accuracy of ground positions, with the whole pipeline on simulated search flights."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from efvs_fusion.config import Config
from efvs_fusion.detection.boxes import compute_iou, stack_boxes
from efvs_fusion.pipeline.sequence import SequencePipeline
from efvs_fusion.simulation.bag_export import make_ground_truth_rig
from efvs_fusion.simulation.simulator import (
    ActorLocation,
    ApproachSimulator,
    Scenario,
    convert_to_time_s,
)

FLIGHT_DURATION_S = 10.0
FRAME_RATE_HZ = 6.0  # The detector's. More frames would only take longer to render.
MIN_MATCH_IOU = 0.2
MIN_DEPRESSION_DEG = 30.0
TARGET_ERROR_FRACTION = 0.02


class _PositionError(NamedTuple):
    error_m: float
    range_m: float  # The shortest at which the object was detected.
    uncertainty_m: float


def evaluate_geolocation(config: Config, seeds: Iterable[int], gnss_std_m: float) -> dict[str, float]:
    """Return the metrics of the final positions, over one flight for each seed."""
    errors: list[_PositionError] = []
    counts: Counter[str] = Counter()
    for seed in seeds:
        scenario = Scenario(
            seed,
            FLIGHT_DURATION_S,
            visible_hz=FRAME_RATE_HZ,
            thermal_hz=FRAME_RATE_HZ,
            flight="search",
            gnss_std_m=gnss_std_m,
        )
        errors += _measure_flight(config, ApproachSimulator(scenario), counts)
    if not errors:
        return dict(counts)
    errors_m, ranges_m, uncertainties_m = np.transpose(errors)
    fractions = errors_m / ranges_m
    return {
        **counts,
        "median error, m": float(np.median(errors_m)),
        "median error, % of range": 100 * float(np.median(fractions)),
        "largest error, % of range": 100 * float(fractions.max()),
        "within 2 % of range, %": 100 * float(np.mean(fractions <= TARGET_ERROR_FRACTION)),
        "median uncertainty, m": float(np.median(uncertainties_m)),
        "inside the uncertainty, %": 100 * float(np.mean(errors_m <= uncertainties_m)),
    }


def _measure_flight(
    config: Config, simulator: ApproachSimulator, counts: Counter[str]
) -> Iterator[_PositionError]:
    """Yield the error of each object that is a true one, and add to `counts`."""
    pipeline = SequencePipeline(config, rig=make_ground_truth_rig(simulator))
    matches_by_track_id: defaultdict[str, list[ActorLocation]] = defaultdict(list)
    actors_in_view = set()
    for result in pipeline.process_readings(simulator.generate_recording(), overlapped=False):
        truth = simulator.compute_ground_truth(convert_to_time_s(result.fused.frame.stamp_ns))
        actors_in_view |= {location.actor_index for location in truth.locations}
        if result.detections and truth.objects:
            ious = compute_iou(stack_boxes(result.detections), np.array([box for _, box in truth.objects]))
            for detection, row in zip(result.detections, ious, strict=True):
                location = truth.locations[row.argmax()]
                if row.max() >= MIN_MATCH_IOU and location.depression_deg >= MIN_DEPRESSION_DEG:
                    matches_by_track_id[detection.id].append(location)

    found_actors = set()
    for tracked in pipeline.object_map.list_objects():
        matches = [match for track_id in tracked.track_ids for match in matches_by_track_id[track_id]]
        counts["objects reported"] += 1
        if matches and (position := tracked.position):
            found_actors.add(matches[-1].actor_index)
            counts["objects measured"] += 1
            (error_m,) = position.point.compute_distances([matches[-1].point])
            yield _PositionError(error_m, min(match.range_m for match in matches), position.uncertainty_m)
    counts.update({"people in view": len(actors_in_view), "people found": len(found_actors)})
