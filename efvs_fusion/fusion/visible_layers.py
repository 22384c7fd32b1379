"""Splitting the visible image around the network, which runs at no more than the thermal resolution.

The base layer is the downsampled luminance, and goes through the network. The detail that downsampling
removes, and the chroma, go past it and are added to its output.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from efvs_fusion.geometry.homography import Size, get_image_size
from efvs_fusion.sensors.agc import compute_quantiles
from efvs_fusion.sensors.encodings import compute_luminance
from efvs_fusion.sensors.noise import estimate_noise_std
from efvs_fusion.utils.jit import compile_kernel

SPAN_QUANTILES = np.array([0.05, 0.95])
# That span in standard deviations of the noise, from filtering fully to not at all. In a detailed scene, the
# estimate of the noise is mostly texture.
BLANK_SPAN_RANGE = (12, 24)
WIENER_WINDOW = (7, 7)
NOISE_VARIANCE_MARGIN = 1.6  # The variance of pure noise within a window seldom exceeds this multiple.


@dataclass(frozen=True)
class VisibleLayers:
    image: np.ndarray  # (H, W, 3) uint8 BGR
    luminance: np.ndarray  # (H, W) uint8
    downsampled: np.ndarray  # (h, w) uint8, at the network's size.
    base: np.ndarray  # (h, w) uint8: `downsampled`, perhaps denoised.
    detail_gain: np.ndarray  # (h, w) uint8, from 0 to 255 for all of the detail.

    @classmethod
    def from_image(cls, image: np.ndarray, network_size: Size) -> "VisibleLayers":
        luminance = compute_luminance(image)
        downsampled = _downsample(luminance, network_size)
        return cls(image, luminance, downsampled, downsampled, np.full_like(downsampled, 255))

    def suppress_noise(self) -> "VisibleLayers":
        """Return the layers through a local Wiener filter, if the image is little more than noise."""
        noise_std = estimate_noise_std(self.downsampled)
        span = np.ptp(compute_quantiles(self.downsampled, SPAN_QUANTILES))
        strength = np.interp(span, np.multiply(BLANK_SPAN_RANGE, noise_std), (1, 0)) if noise_std else 0
        if not strength:
            return self
        noise_variance = strength * NOISE_VARIANCE_MARGIN * noise_std**2
        mean = cv2.boxFilter(self.downsampled, cv2.CV_32F, WIENER_WINDOW)
        mean_square = cv2.sqrBoxFilter(self.downsampled, cv2.CV_32F, WIENER_WINDOW)
        base, gain = np.empty_like(self.downsampled), np.empty_like(self.downsampled)
        planes = self.downsampled, mean, mean_square, base, gain
        _apply_wiener_filter(np.float32(noise_variance), *(plane.ravel() for plane in planes))
        return replace(self, base=base, detail_gain=gain)

    def attenuate_detail(self, attenuation: np.ndarray) -> "VisibleLayers":
        """Return the layers with no detail where the (h, w) uint8 `attenuation` is 255."""
        detail_gain = cv2.multiply(self.detail_gain, cv2.bitwise_not(attenuation), scale=1 / 255)
        return replace(self, detail_gain=detail_gain)

    def compose_image(self, fused: np.ndarray, max_level: int, chroma_protection: float) -> np.ndarray:
        """Return (H, W, 3) BGR with the (h, w) uint8 `fused` luminance, and the visible detail and chroma.

        A fully saturated color gets `1 - chroma_protection` of any increase in luminance, which would
        otherwise turn a red light white.
        """
        width, height = get_image_size(self.image)
        # The kernel interpolates between rows, so only the columns are upsampled here.
        planes = [
            cv2.resize(plane, (width, len(fused))) for plane in (fused, self.downsampled, self.detail_gain)
        ]
        rows = np.ascontiguousarray(self.image).reshape(height, -1)
        rows.flags.writeable = False  # As a message's data is. Each variant would be compiled separately.
        output = np.empty((height, width, 3), np.uint8)
        _compose_rows(
            rows,
            self.luminance,
            *planes,
            np.float32(max_level),
            np.uint8(255 * chroma_protection),
            output.reshape(height, -1),
        )
        return output


def _downsample(image: np.ndarray, size: Size) -> np.ndarray:
    """Halve while possible, which is several times faster than INTER_AREA at an arbitrary ratio."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, size)


@compile_kernel
def _apply_wiener_filter(
    noise_variance: np.float32,
    image: np.ndarray,
    mean: np.ndarray,
    mean_square: np.ndarray,
    output: np.ndarray,
    output_gain: np.ndarray,
) -> None:
    f32 = np.float32
    for index in range(len(image)):
        variance = max(mean_square[index] - mean[index] * mean[index], f32(1e-3))
        gain = max(f32(1) - noise_variance / variance, f32(0))
        output[index] = np.int32(mean[index] + gain * (f32(image[index]) - mean[index]) + f32(0.5))
        output_gain[index] = np.int32(f32(255) * gain)


@compile_kernel
def _compose_rows(
    image: np.ndarray,
    luminance: np.ndarray,
    fused: np.ndarray,
    downsampled: np.ndarray,
    detail_gain: np.ndarray,
    max_level: np.float32,
    chroma_protection: np.uint8,
    output: np.ndarray,
) -> None:
    # The casts keep each loop in the narrowest type, which lets it process more pixels per instruction.
    f32, i16, u16 = np.float32, np.int16, np.uint16
    height, width = luminance.shape
    changes = np.empty(width, i16)
    for y in range(height):
        position = max((y + 0.5) * len(fused) / height - 0.5, 0.0)
        top = int(position)
        bottom = min(top + 1, len(fused) - 1)
        bottom_weight = f32(position - top)
        top_weight = f32(1) - bottom_weight
        for x in range(width):
            level = top_weight * f32(fused[top, x]) + bottom_weight * f32(fused[bottom, x])
            base = top_weight * f32(downsampled[top, x]) + bottom_weight * f32(downsampled[bottom, x])
            gain = top_weight * f32(detail_gain[top, x]) + bottom_weight * f32(detail_gain[bottom, x])
            original = f32(luminance[y, x])
            changes[x] = np.rint(min(level + gain * f32(1 / 255) * (original - base), max_level) - original)

        row, output_row = image[y], output[y]
        for x in range(width):
            blue, green, red = row[3 * x], row[3 * x + 1], row[3 * x + 2]
            chroma = np.uint8(max(blue, max(green, red)) - min(blue, min(green, red)))
            protection = np.uint8(u16(np.uint8(u16(chroma * chroma) >> 8) * chroma_protection) >> 8)
            change = i16(changes[x] - (u16(u16(max(changes[x], i16(0))) * protection) >> 8))
            output_row[3 * x] = min(max(i16(blue + change), i16(0)), i16(255))
            output_row[3 * x + 1] = min(max(i16(green + change), i16(0)), i16(255))
            output_row[3 * x + 2] = min(max(i16(red + change), i16(0)), i16(255))
