"""Converting one camera's decoded images to frames, with decisions that hold for the whole stream."""

import numpy as np

from efvs_fusion.geometry.crop import Crop
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.sensors.encodings import convert_to_bgr8, measure_bit_depth
from efvs_fusion.sensors.image_limits import validate_frame_size
from efvs_fusion.sensors.thermal import extract_thermal_image
from efvs_fusion.sensors.thermal_layout import find_padding_crop, find_sensor_crop
from efvs_fusion.sensors.types import Frame


class FrameConverter:
    """Keeps the thermal crop and the visible bit depth until the images' shape or dtype changes."""

    def __init__(self, camera_name: str) -> None:
        self.camera_name = camera_name
        self._image_format: object = None
        self._crop: Crop | None = None
        self._bit_depth = 0

    def make_frame(self, stamp_ns: int, image: np.ndarray, frame_id: str) -> Frame:
        """Return the frame of a gray or BGR image, as `Frame` specifies it for this camera."""
        validate_frame_size(*get_image_size(image))
        if (image.shape, image.dtype) != self._image_format:
            self._image_format = image.shape, image.dtype
            self._crop = None
            self._bit_depth = 0
        if self.camera_name == "thermal":
            crop = self._crop or self._select_crop(image)
            return Frame(stamp_ns, extract_thermal_image(image, crop), frame_id, crop=crop)
        # Only a bright frame reveals the depth, so a dark one must not lower it.
        self._bit_depth = max(self._bit_depth, measure_bit_depth(image))
        return Frame(stamp_ns, convert_to_bgr8(image, self._bit_depth), frame_id)

    def _select_crop(self, image: np.ndarray) -> Crop:
        sensor_crop = find_sensor_crop(image)
        crop = sensor_crop.compose_with(find_padding_crop(sensor_crop.crop_image(image)))
        if np.ptp(crop.crop_image(image)) != 0:  # A camera's first frames may be uniform, and show no layout.
            self._crop = crop
        return crop
