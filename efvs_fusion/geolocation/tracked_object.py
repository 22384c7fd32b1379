"""One object of a flight, with its best thumbnail and its ground position."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from efvs_fusion.detection.boxes import Detection
from efvs_fusion.geolocation.camera_pose import NoPositionReason
from efvs_fusion.geolocation.position_estimator import GroundPosition, PositionEstimator
from efvs_fusion.geolocation.projection import GroundObservation
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.sensors.encodings import encode_data_url
from efvs_fusion.sensors.types import Frame

THUMBNAIL_SIDE_PX = 96
THUMBNAIL_CONTEXT_RATIO = 1.8  # Of the crop's side to the box's longer side.
MIN_CROP_SIDE_PX = 24
MIN_QUALITY_GAIN = 1.15  # For a new thumbnail.


@dataclass(eq=False)
class TrackedObject:
    label: str
    track_ids: list[str]  # More than one if it was found again at the same position.
    first_stamp_ns: int
    last_stamp_ns: int = 0
    score: float = 0.0  # The highest.
    temperature_c: float | None = None  # The highest.
    position: GroundPosition | None = None
    no_position_reason: NoPositionReason | None = None
    thumbnail_url: str = ""
    photo_name: str | None = None  # Of the photo that the thumbnail is from.
    _thumbnail_quality: float = field(default=-1.0, repr=False)
    _estimator: PositionEstimator | None = field(default=None, repr=False)

    @property
    def id(self) -> str:
        return self.track_ids[0]

    def add_detection(self, frame: Frame, detection: Detection) -> None:
        self.last_stamp_ns = frame.stamp_ns
        self.score = max(self.score, detection.score)
        if detection.temperature_c is not None:
            previous_c = -math.inf if self.temperature_c is None else self.temperature_c
            self.temperature_c = max(previous_c, detection.temperature_c)
        x0, y0, x1, y1 = detection.box
        quality = detection.score * math.hypot(x1 - x0, y1 - y0)
        if quality > MIN_QUALITY_GAIN * self._thumbnail_quality:
            self._thumbnail_quality = quality
            self.thumbnail_url = encode_data_url(_crop_thumbnail(frame.image, detection.box))
            self.photo_name = frame.photo_pose.name if frame.photo_pose else None

    def add_observation(self, observation: GroundObservation | NoPositionReason) -> None:
        """Refine the position. Without an observation, the object keeps any position that it has."""
        if isinstance(observation, GroundObservation):
            self._estimator = self._estimator or PositionEstimator(observation.point)
            self.position = self._estimator.update_position(observation)
            self.no_position_reason = None
        elif self.position is None:
            self.no_position_reason = observation

    def withdraw_position(self, reason: NoPositionReason) -> None:
        self.position = self._estimator = None
        self.no_position_reason = reason


def _crop_thumbnail(image: np.ndarray, box: tuple[float, ...]) -> np.ndarray:
    """Return a square around the box, shifted to stay inside the image."""
    corners = np.reshape(box, (2, 2))
    image_size = np.array(get_image_size(image))
    side = max(round(THUMBNAIL_CONTEXT_RATIO * np.ptp(corners, axis=0).max()), MIN_CROP_SIDE_PX)
    side = min(side, image_size.min())
    left, top = (corners.mean(axis=0) - side / 2).clip(0, image_size - side).astype(int)
    interpolation = cv2.INTER_AREA if side > THUMBNAIL_SIDE_PX else cv2.INTER_CUBIC
    crop = image[top : top + side, left : left + side]
    return cv2.resize(crop, (THUMBNAIL_SIDE_PX, THUMBNAIL_SIDE_PX), interpolation=interpolation)
