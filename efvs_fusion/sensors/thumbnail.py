"""A small gray copy of a frame, and the measurements on it that reveal a faulty camera."""

from functools import cached_property

import cv2
import numpy as np

from efvs_fusion.sensors.types import Frame, StreamState

THUMBNAIL_WIDTH_PX = 160
OVERSAMPLING = 4  # Up to this many samples on each axis are averaged into a thumbnail pixel.
GRID_SIZE = (16, 12)  # Columns and rows of cells.
NOISE_PER_MEDIAN_DIFFERENCE = 1.05  # For Gaussian noise, between adjacent pixels.

SATURATION_RANGES = {np.dtype(np.uint8): [(250, 255)], np.dtype(np.uint16): [(16383, 16383), (65520, 65535)]}
MIN_SATURATED_FRACTION = 0.95
# In multiples of the pixel noise or of one count, whichever is larger.
MAX_BLANK_RANGE = 40  # Allows for vignetting and a light leak.
MAX_BLANK_CONTRAST = 1.5
MIN_TEXTURE_GRADIENT = 0.12  # Per thumbnail pixel. Fixed-pattern noise stays below this.
MAX_STATIONARY_RESIDUAL = 0.3

MIN_TEXTURED_FRACTION = 0.3  # Of the cells. More than a caption or a part of the airframe covers.
MAX_CHANGED_FRACTION = 0.05  # Of the cells. Allows for a burnt-in clock.
MAX_STATIONARY_SHIFT_PX = 0.25
MAX_FIXED_SHIFT_PX = 0.75  # The bound that a cell must prove despite its noise.

MAX_CORNER_COUNT = 60
MIN_CORNER_COUNT = 12
MIN_RIG_SHIFT_PX = 1.0
MIN_MOVED_FRACTION = 0.85
MAX_PARALLAX_RATIO = 0.2  # Of the median shift.
RANSAC_ITERATION_COUNT = 50
MIN_REPROJECTION_TOLERANCE_PX = 0.5
MAX_WARPED_RESIDUAL_RATIO = 0.7  # Real smoke gives more than 0.9.


class Thumbnail:
    """`image` is float32, in the units of the frame's pixels. Measurements are computed on first use."""

    def __init__(self, frame: Frame) -> None:
        self.stamp_ns = frame.stamp_ns
        self.frame_size = frame.size
        self._dtype = frame.image.dtype
        width, height = frame.size
        scale = min(1, THUMBNAIL_WIDTH_PX / max(width, height))
        factor = min(OVERSAMPLING, int(1 / scale))
        size = max(round(width * scale), 2), max(round(height * scale), 2)
        samples = frame.image if self._dtype in SATURATION_RANGES else frame.image.astype(np.float32)
        samples = cv2.resize(samples, (factor * size[0], factor * size[1]), interpolation=cv2.INTER_NEAREST)
        if samples.ndim == 3:
            samples = cv2.cvtColor(samples, cv2.COLOR_BGR2GRAY)
        if samples.dtype.kind == "f":
            samples = np.nan_to_num(samples, nan=0, posinf=0, neginf=0)
        self._samples = samples
        self.image = self._downsample(samples, size)
        self._oversampling = factor
        self.count_size = 0.0 if self._dtype.kind == "f" else 1.0
        self._noise_gain = OVERSAMPLING / factor  # A small frame's noise is averaged less.

    @cached_property
    def noise(self) -> float:
        """The standard deviation of the frame's pixel noise."""
        differences = np.diff(self._samples[:: 4 * self._oversampling].astype(np.float32))
        return NOISE_PER_MEDIAN_DIFFERENCE * float(np.median(np.abs(differences)))

    @property
    def textured_fraction(self) -> float:
        return float(self.is_textured.mean())

    def classify_contrast(self) -> StreamState:
        """Return SATURATED, BLANK, or SHOWN if anything is visible, even one small target."""
        for low, high in SATURATION_RANGES.get(self._dtype, []):
            if np.mean((self.image >= low) & (self.image <= high)) >= MIN_SATURATED_FRACTION:
                return StreamState.SATURATED
        if np.ptp(cv2.medianBlur(self.image, 3)) > MAX_BLANK_RANGE * self._unit:
            return StreamState.SHOWN
        without_dead_pixels = self._downsample(cv2.medianBlur(self._samples, 3), self.image.shape[::-1])
        contrast = np.abs(_filter_band(without_dead_pixels)).max()
        is_blank = contrast <= MAX_BLANK_CONTRAST * max(self._unit * self._noise_gain / 2, self.count_size)
        return StreamState.BLANK if is_blank else StreamState.SHOWN

    def is_stationary_since(self, earlier: "Thumbnail") -> bool:
        """Return whether both show the same scene at the same position. False if there is no texture."""
        residuals = np.sqrt(average_cells((self._band - earlier._band) ** 2))
        noise_residual = MAX_STATIONARY_RESIDUAL * self._unit * self._noise_gain
        is_changed = residuals > np.maximum(MAX_STATIONARY_SHIFT_PX * self._gradients, noise_residual)
        is_fixed = self.is_textured & (residuals < MAX_FIXED_SHIFT_PX * self._gradients)
        return bool(is_fixed.mean() >= MIN_TEXTURED_FRACTION and is_changed.mean() <= MAX_CHANGED_FRACTION)

    def has_moved_since(self, earlier: "Thumbnail") -> bool:
        """Return whether the whole view has moved rigidly, which smoke and passing objects do not cause."""
        scale = 127 / max(np.percentile(np.abs(earlier._band), 99), np.finfo(np.float32).eps)
        first, second = (
            np.clip(128 + scale * view._band, 0, 255).astype(np.uint8) for view in (earlier, self)
        )
        mask = cv2.resize(
            earlier.is_textured.astype(np.uint8), first.shape[::-1], interpolation=cv2.INTER_NEAREST
        )
        corners = cv2.goodFeaturesToTrack(
            first, MAX_CORNER_COUNT, qualityLevel=0.005, minDistance=8, mask=mask
        )
        if corners is None or earlier.textured_fraction < MIN_TEXTURED_FRACTION:
            return False
        tracked, is_found, _ = cv2.calcOpticalFlowPyrLK(
            first, second, corners, corners.copy(), winSize=(15, 15)
        )
        corners, tracked = corners[is_found == 1], tracked[is_found == 1]
        shifts_px = np.linalg.norm(tracked - corners, axis=1)
        if len(corners) < MIN_CORNER_COUNT or np.mean(shifts_px > MIN_RIG_SHIFT_PX) < MIN_MOVED_FRACTION:
            return False
        tolerance_px = max(MIN_REPROJECTION_TOLERANCE_PX, MAX_PARALLAX_RATIO * float(np.median(shifts_px)))
        homography, _ = cv2.findHomography(
            corners, tracked, cv2.RANSAC, tolerance_px, maxIters=RANSAC_ITERATION_COUNT
        )
        if homography is None:
            return False
        # Tracks on noise or on changing smoke can agree by chance, but then do not explain the change.
        warped = cv2.warpPerspective(earlier._band, homography, first.shape[::-1], borderValue=(np.nan,))
        residuals = np.abs(warped - self._band)[np.isfinite(warped)]
        return bool(
            residuals.size
            and residuals.mean() < MAX_WARPED_RESIDUAL_RATIO * np.abs(earlier._band - self._band).mean()
        )

    @property
    def _unit(self) -> float:
        return max(self.noise, self.count_size)

    @cached_property
    def _band(self) -> np.ndarray:
        return _filter_band(self.image)

    @cached_property
    def _gradients(self) -> np.ndarray:
        """Each cell's RMS gradient in its weakest direction, so that stripes and a horizon are no texture."""
        gradient_y, gradient_x = np.gradient(self._band)
        xx, xy, yy = map(average_cells, (gradient_x**2, gradient_x * gradient_y, gradient_y**2))
        min_eigenvalues = (xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
        return np.sqrt(np.maximum(min_eigenvalues, 0))

    @cached_property
    def is_textured(self) -> np.ndarray:
        """A mask of the grid's cells whose texture is above the noise."""
        return self._gradients > MIN_TEXTURE_GRADIENT * self._unit * self._noise_gain

    @staticmethod
    def _downsample(samples: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        image: np.ndarray = samples.astype(np.float32)
        if image.shape[1] == 4 * size[0]:  # INTER_AREA is vectorized only for halving.
            image = cv2.resize(image, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_AREA)
        return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def average_cells(image: np.ndarray) -> np.ndarray:
    """Return the mean of each cell of the grid."""
    return cv2.resize(image.astype(np.float32), GRID_SIZE, interpolation=cv2.INTER_AREA)


def _filter_band(image: np.ndarray) -> np.ndarray:
    """Remove pixel noise, vignetting and changes of brightness."""
    image = image - image.mean()
    return cv2.GaussianBlur(image, (0, 0), 0.8) - cv2.GaussianBlur(image, (0, 0), 3)
