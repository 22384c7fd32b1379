"""The report's preview images of a frame, and their average gradients."""

import math
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from efvs_fusion.detection.boxes import Detection
from efvs_fusion.evaluation.metrics.no_reference import compute_average_gradient
from efvs_fusion.fusion.leveling import level_image
from efvs_fusion.fusion.warping import warp_thermal
from efvs_fusion.geometry.alignment import select_alignment
from efvs_fusion.pipeline.sequence import FrameResult
from efvs_fusion.sensors.agc import ThermalAgc
from efvs_fusion.sensors.encodings import compute_luminance, convert_to_bgr8, encode_data_url
from efvs_fusion.visualization.drawing import draw_boxes
from efvs_fusion.visualization.hud import is_camera_looking_down

MAX_PREVIEW_SIDE_PX = 800
MAX_SCORING_SIDE_PX = 400  # Downsampling makes scoring fast, and suppresses noise.

EDGE_COLOR_BGR = (0, 150, 255)
EDGE_PIXEL_FRACTION = 0.06
EDGE_BLUR_SIGMA_PX = 1.2
EDGE_QUANTILE_STRIDE = 4
MIN_EDGE_THRESHOLD = 16
MAX_BACKGROUND_LEVEL = 230


class FramePreview:
    """The visible, the warped thermal and the fused image of one frame. A lost camera has no image."""

    def __init__(self, result: FrameResult) -> None:
        self._result = result
        self._visible = result.pair.visible.image if result.pair.visible else None
        self._fused = result.fused.frame.image

    def compute_average_gradients(self) -> dict[str, float]:
        """Return the average gradient of each image's luminance, at a reduced size."""
        images = {"fused": self._fused, "visible": self._visible, "thermal": self._warped_thermal}
        return {
            name: float(
                compute_average_gradient(_downsample_image(compute_luminance(image), MAX_SCORING_SIDE_PX))
            )
            for name, image in images.items()
            if image is not None and min(image.shape[:2]) > 1
        }

    def encode_images(self, hud_image: np.ndarray, detections: Sequence[Detection]) -> dict[str, str]:
        """Return JPEG data URLs of the images with boxes, of the display, and of each alignment's edges."""
        camera_images = {"visible": self._visible, "thermal": self._warped_thermal}
        images = {
            name: self._level_as_fused(image) for name, image in camera_images.items() if image is not None
        }
        images["fused"] = self._fused
        has_touchdown_zone = not is_camera_looking_down(self._result.fused.frame, self._result.pair.attitude)
        images = {
            name: _outline_objects(image, detections, has_touchdown_zone) for name, image in images.items()
        }
        images["display"] = hud_image
        prior = self._result.prior
        if self._visible is not None and self._warped_thermal is not None and prior:
            background = _downsample_image(compute_luminance(self._visible), MAX_PREVIEW_SIDE_PX)
            background = cv2.normalize(
                background, background.copy(), 0, MAX_BACKGROUND_LEVEL, cv2.NORM_MINMAX
            )
            images["before"] = _overlay_edges(background, warp_thermal(self._thermal_after_agc, prior))
            images["after"] = _overlay_edges(background, self._warped_thermal)
        return {
            name: encode_data_url(_downsample_image(image, MAX_PREVIEW_SIDE_PX))
            for name, image in images.items()
        }

    @cached_property
    def _thermal_after_agc(self) -> np.ndarray:
        assert self._result.pair.thermal
        return ThermalAgc().process_frame(self._result.pair.thermal)

    @cached_property
    def _warped_thermal(self) -> np.ndarray | None:
        result = self._result
        if result.pair.thermal is None:
            return None
        sizes = (result.pair.thermal.size, result.fused.frame.size)
        alignment = select_alignment(sizes, result.alignment, result.prior)
        alignment = alignment.compensate_motion(result.pair.motion, result.fused.frame.stamp_ns)
        return warp_thermal(self._thermal_after_agc, alignment)

    def _level_as_fused(self, image: np.ndarray) -> np.ndarray:
        """Apply the fused image's roll, so that the two line up in the comparison slider."""
        result = self._result
        visible_camera = result.prior.cameras[1] if result.prior else None
        world_from_camera = result.pair.attitude.world_from_sensor if result.pair.attitude else None
        if result.fused.status.levelled and visible_camera and world_from_camera is not None:
            return level_image(image, visible_camera, world_from_camera)[0]
        return image


def _outline_objects(
    image: np.ndarray, detections: Sequence[Detection], has_touchdown_zone: bool
) -> np.ndarray:
    canvas = convert_to_bgr8(image).copy()
    draw_boxes(canvas, detections, has_touchdown_zone)
    return canvas


def _downsample_image(image: np.ndarray, max_side_px: int) -> np.ndarray:
    height, width = image.shape[:2]
    factor = math.ceil(max(height, width) / max_side_px)  # INTER_AREA is several times faster at an integer.
    if factor == 1:
        return image
    size = (max(width // factor, 2), max(height // factor, 2))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _overlay_edges(background: np.ndarray, thermal: np.ndarray) -> np.ndarray:
    """Return the gray, preview-sized `background` in BGR, with the strongest edges of `thermal` drawn."""
    blurred = cv2.GaussianBlur(_downsample_image(thermal, MAX_PREVIEW_SIDE_PX), (0, 0), EDGE_BLUR_SIGMA_PX)
    gradient_x, gradient_y = cv2.spatialGradient(blurred)
    subsample = np.s_[::EDGE_QUANTILE_STRIDE, ::EDGE_QUANTILE_STRIDE]
    magnitudes = np.hypot(gradient_x[subsample], gradient_y[subsample])
    threshold = max(float(np.quantile(magnitudes, 1 - EDGE_PIXEL_FRACTION)), MIN_EDGE_THRESHOLD)
    edges = cv2.Canny(gradient_x, gradient_y, threshold / 2, threshold, L2gradient=True)
    overlay = cv2.cvtColor(background, cv2.COLOR_GRAY2BGR)
    overlay[edges > 0] = EDGE_COLOR_BGR
    return overlay
