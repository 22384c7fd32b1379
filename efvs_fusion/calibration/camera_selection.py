"""Selecting the intrinsics that describe a camera's frames."""

from collections.abc import Iterable
from dataclasses import replace

from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.crop import Crop
from efvs_fusion.geometry.homography import Size
from efvs_fusion.sensors.thermal_layout import MAX_TELEMETRY_ROWS


def select_camera(
    name: str, candidates: Iterable[Camera | None], size: Size, crop: Crop | None
) -> Camera | None:
    """Return the first candidate that fits frames of `size`, adjusted for `crop` if it precedes that."""
    # Some drivers publish intrinsics that are already binned, and set the binning too.
    cameras = [
        variant for camera in candidates if camera for variant in (camera, camera.full_sensor) if variant
    ]
    for camera in cameras:
        width, height = camera.size
        if camera.size == size:
            return camera
        if crop and (crop.source_size, crop.size) == (camera.size, size):
            return _crop_camera(camera, crop)
        # A single image has no record of its crop. Most cameras put their telemetry below the scene.
        if name == "thermal" and width == size[0] and 0 < height - size[1] <= MAX_TELEMETRY_ROWS:
            return replace(camera, size=size)
    return None


def _crop_camera(camera: Camera, crop: Crop) -> Camera:
    if camera.matrix[1, 2] < crop.y:  # It was calibrated on the preview, which is stacked above the counts.
        crop = replace(crop, y=0)
    return camera.transform_pixels(crop.cropped_from_source, crop.size)
