"""The mapping from thermal to visible pixels, and the evidence for it."""

import math
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.crop import Crop
from efvs_fusion.geometry.displacement import DisplacementField
from efvs_fusion.geometry.exposure_motion import ExposureMotion
from efvs_fusion.geometry.homography import (
    Size,
    compute_overlap_box,
    make_centered_homography,
    make_resize_homography,
    transform_points,
)

MAX_ERROR_FRACTION = 0.0125  # Of the width of the overlap: 8 px in 640.


class AlignmentState(str, Enum):
    ASSUMED = "assumed"  # From the rig file or the default; no image has confirmed it.
    TRACKING = "tracking"  # The latest images confirm it.
    HELD = "held"  # Earlier images confirmed it, and the latest do not.


@dataclass(frozen=True)
class Alignment:
    """Thermal pixels map through the homography, the motion between the exposures, then the displacement."""

    visible_from_thermal: np.ndarray  # (3, 3), between the undistorted pixels of simultaneous exposures.
    sizes: tuple[Size, Size]  # Of the thermal and the visible image.
    state: AlignmentState = AlignmentState.ASSUMED
    stamp_ns: int = 0  # Of the latest visible frame that registration examined.
    cameras: tuple[Camera | None, Camera | None] = (None, None)  # Thermal and visible; None if uncalibrated.
    displacement: DisplacementField | None = None
    time_offset_ns: int | None = None  # The thermal clock minus the visible clock, if the images measured it.
    measured_motion: np.ndarray | None = None  # (3, 3), between the exposures of the pair at `stamp_ns`.
    error_px: float | None = None  # An estimate of the RMS error. None unless images have measured it.
    motion_error_px: float = 0.0  # The error that predicting a pair's motion adds to that.

    @classmethod
    def from_same_view(cls, thermal_size: Size, visible_size: Size) -> "Alignment":
        """Return the default alignment: parallel optical axes and equal horizontal fields of view."""
        return cls(make_centered_homography(thermal_size, visible_size), (thermal_size, visible_size))

    @classmethod
    def from_registered_images(cls, thermal_crop: Crop, visible_size: Size) -> "Alignment":
        """Return the alignment of images that already show the same view."""
        homography = thermal_crop.make_aligned_homography(visible_size)
        return cls(homography, (thermal_crop.size, visible_size), AlignmentState.TRACKING)

    @property
    def max_error_px(self) -> float:
        """The largest error at which the images count as aligned."""
        _, (width_px, _) = compute_overlap_box(self.sizes[0], self.visible_from_thermal, self.sizes[1])
        return MAX_ERROR_FRACTION * float(width_px)

    @property
    def trusted(self) -> bool:
        return self.state is AlignmentState.TRACKING

    @property
    def distorted_cameras(self) -> list[Camera | None]:
        """The thermal and the visible camera, with None for one that needs no undistortion."""
        return [camera if camera and camera.is_distorted else None for camera in self.cameras]

    def has_same_cameras(self, other: "Alignment") -> bool:
        """Return whether both alignments are for the same image sizes and distortion."""
        return self.sizes == other.sizes and self.distorted_cameras == other.distorted_cameras

    def mark_unconfirmed(self) -> "Alignment":
        """Return the alignment for images that do not confirm it, whose error is therefore unknown."""
        state = AlignmentState.HELD if self.trusted else self.state
        return replace(self, state=state, measured_motion=None, error_px=None)

    def compensate_motion(self, motion: ExposureMotion, stamp_ns: int) -> "Alignment":
        """Return the alignment between the two exposures of the pair whose visible stamp is `stamp_ns`."""
        if self.measured_motion is not None and stamp_ns == self.stamp_ns:
            homography, error_px = self.measured_motion, self.error_px
        else:
            homography = motion.homography
            error_px = self.error_px and math.hypot(self.error_px, self.motion_error_px)
        is_error_large = self.trusted and error_px is not None and error_px > self.max_error_px
        return replace(
            self,
            visible_from_thermal=homography @ self.visible_from_thermal,
            state=AlignmentState.HELD if is_error_large else self.state,
            measured_motion=None,
            error_px=error_px,
            motion_error_px=0.0,
        )

    def transform_points(self, thermal_points: np.ndarray) -> np.ndarray:
        """Map (N, 2) thermal pixels to visible pixels, both undistorted."""
        points = transform_points(self.visible_from_thermal, thermal_points)
        return self.displacement.displace_points(points) if self.displacement else points

    def apply_thermal_crop(self, crop: Crop) -> "Alignment":
        """Return the alignment for the `crop` of the thermal image."""
        return self._transform_thermal(crop.cropped_from_source, crop.size)

    def undo_thermal_crop(self, crop: Crop) -> "Alignment":
        """Return the alignment for the whole thermal image, of which this one is for the `crop`."""
        return self._transform_thermal(np.linalg.inv(crop.cropped_from_source), crop.source_size)

    def _transform_thermal(self, new_from_old: np.ndarray, size: Size) -> "Alignment":
        thermal_camera, visible_camera = self.cameras
        return replace(
            self,
            visible_from_thermal=self.visible_from_thermal @ np.linalg.inv(new_from_old),
            sizes=(size, self.sizes[1]),
            cameras=(thermal_camera and thermal_camera.transform_pixels(new_from_old, size), visible_camera),
        )

    def resize_visible(self, size: Size) -> "Alignment":
        """Return the alignment for the visible image resized to `size`. Compensate the motion first."""
        resized_from_visible = make_resize_homography(self.sizes[1], size)
        thermal_camera, camera = self.cameras
        if camera:
            camera = replace(camera, size=size, matrix=resized_from_visible @ camera.matrix)
        return replace(
            self,
            visible_from_thermal=resized_from_visible @ self.visible_from_thermal,
            displacement=self.displacement and self.displacement.resize(size),
            sizes=(self.sizes[0], size),
            cameras=(thermal_camera, camera),
        )


def select_alignment(
    sizes: tuple[Size, Size], registered: Alignment | None = None, prior: Alignment | None = None
) -> Alignment:
    """Return the alignment in force for a thermal and a visible image of these sizes.

    That is registration's, or else calibration's `prior`, or else the default. One for other sizes is
    ignored. The intrinsics are the prior's, as calibration is their source.
    """
    candidates = [alignment for alignment in (registered, prior) if alignment and alignment.sizes == sizes]
    if not candidates:
        return Alignment.from_same_view(*sizes)
    return replace(candidates[0], cameras=candidates[-1].cameras)
