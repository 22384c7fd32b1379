"""The alignment error of a run, against a bag's ground truth or the rig file."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from efvs_fusion.calibration.rig import Rig
from efvs_fusion.conversions.readers import read_homography, read_stamp
from efvs_fusion.evaluation.alignment_error import compute_alignment_error
from efvs_fusion.geometry.alignment import Alignment, AlignmentState
from efvs_fusion.io.rosbag.reader import BagReader

GROUND_TRUTH_TOPIC = "truth/thermal_info"
ERROR_QUANTILES = {"median_px": 0.5, "p95_px": 0.95, "max_px": 1.0}

StampedHomographies = Iterable[tuple[int, np.ndarray]]  # (stamp_ns, visible_from_thermal), in stamp order.


def read_ground_truth(bag: BagReader) -> StampedHomographies | None:
    """Return a bag's true homographies, read lazily, or None unless exactly one topic has them."""
    topics = [
        name
        for name, topic in bag.topics.items()
        if topic.message_count and f"/{name}".endswith(f"/{GROUND_TRUTH_TOPIC}")
    ]
    if len(topics) != 1:
        return None
    return ((read_stamp(message), read_homography(message)) for *_, message in bag.read_messages(topics))


class AlignmentReference(Protocol):
    name: str  # Public: `alignment_error.against` in summary.json.

    def find_homography(self, stamp_ns: int, alignment: Alignment, prior: Alignment) -> np.ndarray | None:
        """Return the (3, 3) `visible_from_thermal` to compare the next frame's alignment with, if any."""


class GroundTruthReference:
    """The latest true homography at each stamp."""

    name = "truth"

    def __init__(self, ground_truth: StampedHomographies) -> None:
        self._samples = iter(ground_truth)
        self._next_sample = next(self._samples, None)
        self._visible_from_thermal: np.ndarray | None = None

    def find_homography(self, stamp_ns: int, alignment: Alignment, prior: Alignment) -> np.ndarray | None:
        while self._next_sample and self._next_sample[0] <= stamp_ns:
            self._visible_from_thermal = self._next_sample[1]
            self._next_sample = next(self._samples, None)
        return self._visible_from_thermal


class RigReference:
    """The homography of the rig file's extrinsics, which needs the intrinsics of both cameras."""

    name = "rig"

    def find_homography(self, stamp_ns: int, alignment: Alignment, prior: Alignment) -> np.ndarray | None:
        # An assumed alignment is the rig's own, so its error would be zero whatever the images show.
        if alignment.state is AlignmentState.ASSUMED or not all(prior.cameras):
            return None
        return prior.visible_from_thermal


def select_reference(ground_truth: StampedHomographies | None, rig: Rig) -> AlignmentReference | None:
    """Return the ground truth, or else the rig if its file sets the rotation between the cameras."""
    if ground_truth is not None:
        return GroundTruthReference(ground_truth)
    return RigReference() if "rotation_visible_thermal" in rig.model_fields_set else None


class AlignmentErrorHistogram:
    """The distribution of the per-frame alignment error, in bounded memory."""

    def __init__(self, reference: AlignmentReference | None) -> None:
        self.reference = reference
        self._frame_counts_by_error_px: Counter[float] = Counter()

    def add_alignment(self, stamp_ns: int, alignment: Alignment, prior: Alignment) -> float | None:
        """Record and return the next frame's error in visible pixels, or None if it has no reference."""
        if self.reference is None:
            return None
        visible_from_thermal = self.reference.find_homography(stamp_ns, alignment, prior)
        if visible_from_thermal is None:
            return None
        error_px = compute_alignment_error(alignment, visible_from_thermal)
        rounded_error_px = float(f"{round(error_px, 2):.3g}")  # Rounding bounds the number of bins.
        self._frame_counts_by_error_px[rounded_error_px] += 1
        return error_px

    def build_summary(self) -> dict[str, Any] | None:
        """Return `alignment_error` of summary.json, or None if no frame was measured."""
        if self.reference is None or not self._frame_counts_by_error_px:
            return None
        errors_px, frame_counts = zip(*sorted(self._frame_counts_by_error_px.items()), strict=True)
        cumulative_counts = np.cumsum(frame_counts)
        quantiles = {
            key: errors_px[np.searchsorted(cumulative_counts, fraction * cumulative_counts[-1])]
            for key, fraction in ERROR_QUANTILES.items()
        }
        return {"against": self.reference.name, "frames": sum(frame_counts), **quantiles}
