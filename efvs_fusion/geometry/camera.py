"""A pinhole camera with lens distortion. Its axes are x right, y down and z forward."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.polynomial.polynomial import polyval

from efvs_fusion.errors import InputError
from efvs_fusion.geometry.homography import Size

MAX_COEFFICIENT_COUNTS = {"plumb_bob": 8, "rational_polynomial": 8, "equidistant": 4}
UNDISTORT_ITERATIONS = 8  # The tangential term is small, so the fixed-point iteration converges quickly.


@dataclass(frozen=True, eq=False)
class Camera:
    """Internally, a point on the normalized image plane is the complex number x + iy."""

    size: Size
    matrix: np.ndarray  # (3, 3) intrinsics, K
    distortion_model: str = "plumb_bob"
    distortion: tuple[float, ...] = (0.0,) * 5  # In OpenCV's order.
    # If binning or a region of interest was applied, the camera without them. Not part of equality.
    full_sensor: "Camera | None" = None

    @classmethod
    def from_field_of_view(cls, size: Size, horizontal_fov_deg: float) -> "Camera":
        width, height = size
        focal_px = width / 2 / np.tan(np.radians(horizontal_fov_deg) / 2)
        return cls(
            size, np.array([[focal_px, 0, (width - 1) / 2], [0, focal_px, (height - 1) / 2], [0, 0, 1]])
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Camera) and self._comparison_key == other._comparison_key

    def __hash__(self) -> int:
        return hash(self._comparison_key)

    @property
    def is_distorted(self) -> bool:
        """True for a fisheye even if its coefficients are all zero."""
        return self.distortion_model == "equidistant" or any(self.distortion)

    def transform_pixels(self, new_from_old: np.ndarray, size: Size) -> "Camera":
        """Return the camera for images of `size` that a (3, 3) scaling and translation makes of its own."""
        return replace(self, size=size, matrix=new_from_old @ self.matrix, full_sensor=None)

    def validate_distortion(self) -> None:
        """Raise InputError if the distortion model or its coefficients are not supported."""
        model = self.distortion_model
        max_count = MAX_COEFFICIENT_COUNTS.get(model)
        if self.is_distorted and max_count is None:
            raise InputError(f"distortion model '{model}' is not one of {', '.join(MAX_COEFFICIENT_COUNTS)}")
        if any(self.distortion[max_count:]) or not np.isfinite(self.distortion).all():
            raise InputError(
                f"{model} takes up to {max_count} finite coefficients, not {list(self.distortion)}"
            )

    def distort_points(self, points: np.ndarray) -> np.ndarray:
        """Map (N, 2) pixels of a pinhole camera with the same K to this camera's raw pixels."""
        if not self.is_distorted:
            return points
        undistorted = self._normalize_points(points)
        radius = np.minimum(abs(undistorted), self._monotonic_radii[-1])
        distorted = undistorted * self._compute_radial_factor(radius) + self._compute_tangential_term(
            undistorted
        )
        return self._denormalize_points(distorted)

    def undistort_points(self, points: np.ndarray) -> np.ndarray:
        """Map (N, 2) raw pixels to those of a pinhole camera with the same K."""
        if not self.is_distorted:
            return points
        radial_factors = self._compute_radial_factor(self._monotonic_radii)
        distorted_radii = self._monotonic_radii * radial_factors
        distorted = undistorted = self._normalize_points(points)
        for _ in range(UNDISTORT_ITERATIONS):
            radial_part = distorted - self._compute_tangential_term(undistorted)
            undistorted = radial_part / np.interp(abs(radial_part), distorted_radii, radial_factors)
        return self._denormalize_points(undistorted)

    def compute_bearings(self, points: np.ndarray) -> np.ndarray:
        """Return (N, 3) unit vectors in the camera's axes for (N, 2) raw pixels."""
        normalized = self._normalize_points(self.undistort_points(points))
        rays = np.column_stack([normalized.real, normalized.imag, np.ones(len(normalized))])
        return rays / np.hypot(abs(normalized), 1)[:, None]

    @property
    def _comparison_key(self) -> tuple[object, ...]:
        return (*self.size, *self.matrix.ravel().tolist(), self.distortion_model, *self.distortion)

    @cached_property
    def _padded_coefficients(self) -> list[float]:
        self.validate_distortion()
        return [*self.distortion, *[0.0] * 8][:8]

    @cached_property
    def _monotonic_radii(self) -> np.ndarray:
        """Sampled up to the polynomial's turning point, beyond which outside points would map into view."""
        radii = np.tan(np.linspace(0, np.radians(89), 4096))
        is_increasing = np.diff(radii * self._compute_radial_factor(radii)) > 0
        return radii[: 1 + np.logical_and.accumulate(is_increasing).sum()]

    def _compute_radial_factor(self, radius: np.ndarray) -> np.ndarray:
        if self.distortion_model == "equidistant":
            radius = np.maximum(radius, 1e-9)
            angle = np.arctan(radius)
            return angle / radius * polyval(angle**2, [1, *self._padded_coefficients[:4]])
        k1, k2, _, _, k3, k4, k5, k6 = self._padded_coefficients
        return polyval(radius**2, [1, k1, k2, k3]) / polyval(radius**2, [1, k4, k5, k6])

    def _compute_tangential_term(self, undistorted: np.ndarray) -> np.ndarray | float:
        if self.distortion_model == "equidistant":
            return 0.0
        p1, p2 = self._padded_coefficients[2:4]
        decentering = complex(p2, p1)
        return 2 * decentering * abs(undistorted) ** 2 + decentering.conjugate() * undistorted**2

    def _normalize_points(self, points: np.ndarray) -> np.ndarray:
        (fx, skew, cx), (_, fy, cy), _ = self.matrix
        y = (points[:, 1] - cy) / fy
        return (points[:, 0] - cx - skew * y) / fx + 1j * y

    def _denormalize_points(self, normalized: np.ndarray) -> np.ndarray:
        points = np.column_stack([normalized.real, normalized.imag])
        return points @ self.matrix[:2, :2].T + self.matrix[:2, 2]
