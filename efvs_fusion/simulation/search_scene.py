"""One aligned image pair of a search flight: people in any pose among rocks, trees and warm clutter."""

from dataclasses import dataclass

import cv2
import numpy as np

from efvs_fusion.simulation.canvas import generate_fractal_noise
from efvs_fusion.simulation.human_figure import RADII_M, sample_figure
from efvs_fusion.simulation.simulator import LabeledBox

IMAGE_SIDE_PX = 512
RESOLUTION_RANGE_PX_PER_M = (6, 24)
MAX_PERSON_COUNT = 14
EMPTY_SCENE_PROBABILITY = 0.15
# Thermal values are in standard deviations of the ground's temperature.
PERSON_CONTRAST_RANGE = (3.5, 14)
MAX_CLUTTER_CONTRAST_RATIO = 0.75  # Of the warmest rock to a person.
MIN_EXPOSED_FRACTION = 0.3  # Branches hide no more of a person than leaves this much.
SUPERSAMPLING = 4

THERMAL_OFFSET_COUNTS = 8000
THERMAL_GAIN_COUNTS = 40


@dataclass(frozen=True)
class SearchImages:
    thermal: np.ndarray  # (H, W) uint16 raw counts.
    visible: np.ndarray  # (H, W) uint8 luminance.
    objects: list[LabeledBox]


def render_search_scene(seed: int) -> SearchImages:
    """Return a random scene, seen from a random height and angle."""
    return _SearchScene(np.random.default_rng(seed)).render_images()


class _SearchScene:
    """Paints a (H, W, 2) float32 image of temperature and reflectance, from the ground up."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._px_per_m = self._sample_log_uniform(*RESOLUTION_RANGE_PX_PER_M)
        self._depression_deg = min(rng.uniform(25, 110), 90)
        self._person_contrast = self._sample_log_uniform(*PERSON_CONTRAST_RANGE)
        self._clutter_contrast = self._person_contrast * rng.uniform(0.25, MAX_CLUTTER_CONTRAST_RATIO)
        self._shadow_direction = rng.normal(0, 0.7, 2)
        self._sunshine = rng.random()
        self._coarse_noise = generate_fractal_noise(rng, IMAGE_SIDE_PX, rng.uniform(0.3, 1.1))
        self._fine_noise = generate_fractal_noise(rng, IMAGE_SIDE_PX, rng.uniform(0.9, 1.4))
        self._image = np.zeros((IMAGE_SIDE_PX, IMAGE_SIDE_PX, 2), np.float32)

    def render_images(self) -> SearchImages:
        rng = self._rng
        self._paint_ground()
        for _ in range(int(self._sample_log_uniform(1, 25))):
            self._paint_log()
        for _ in range(int(self._sample_log_uniform(15, 400))):
            self._paint_rock()
        for _ in range(int(self._sample_log_uniform(3, 150))):
            self._paint_tree()
        is_empty = rng.random() < EMPTY_SCENE_PROBABILITY
        boxes = [self._paint_person() for _ in range(0 if is_empty else rng.integers(1, MAX_PERSON_COUNT))]

        temperature, reflectance = cv2.split(self._image)
        counts = THERMAL_OFFSET_COUNTS + THERMAL_GAIN_COUNTS * self._apply_optics(temperature, 1.3, 0.3)
        brightness = 255 * self._sample_log_uniform(0.55, 1.6) * self._apply_optics(reflectance, 0.7, 0.01)
        return SearchImages(
            counts.round().astype(np.uint16),
            brightness.clip(0, 255).astype(np.uint8),
            [("person", box) for box in boxes],
        )

    def _paint_ground(self) -> None:
        rng = self._rng
        coarse, fine = self._coarse_noise, self._fine_noise
        # Patches of another ground cover, such as snow, grass or bare soil in the sun.
        patches = (rng.uniform(1, 6) * (coarse.T + rng.uniform(0, 0.6) * fine - rng.uniform(0, 2))).clip(0, 1)
        temperature = coarse + rng.uniform(0.1, 0.8) * fine + rng.normal(0.5, 1.5) * patches
        self._image[..., 0] = temperature / temperature.std()
        shared_texture = rng.normal(0, 0.04) * coarse + rng.normal(0, 0.04) * fine
        own_texture = rng.uniform(0, 0.06) * coarse[::-1] + rng.uniform(0.01, 0.1) * fine.T
        self._image[..., 1] = (
            rng.uniform(0.25, 0.6) + shared_texture + own_texture + rng.normal(0.05, 0.2) * patches
        )

    def _paint_log(self) -> None:
        rng = self._rng
        endpoints_m = np.outer([-0.5, 0.5], rng.normal(0, 4, 2) + rng.choice([-2, 2], 2))
        mask = self._make_mask(abs(endpoints_m).max() + 0.3)
        self._draw_capsule(mask, endpoints_m, rng.uniform(0.05, 0.25))
        warmth = self._clutter_contrast * rng.uniform(-0.2, 0.8)
        self._paint_object(
            _downsample_mask(mask), self._sample_position(), warmth, rng.uniform(0.1, 0.9), 0.2
        )

    def _paint_rock(self) -> None:
        rng = self._rng
        radius_m = 0.12 * 14 ** (rng.random() ** 1.5)
        mask = self._make_mask(radius_m)
        vertices = rng.uniform(-1, 1, (9, 2)) * (1, rng.uniform(0.4, 1)) * 0.7
        outline = (
            len(mask) / 2 * (1 + vertices @ cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 180), 1)[:, :2])
        )
        cv2.fillConvexPoly(mask, cv2.convexHull(outline.astype(np.int32)), (255,))
        warmth = self._clutter_contrast * rng.uniform(-0.3, 1)
        self._paint_object(
            _downsample_mask(mask), self._sample_position(), warmth, rng.uniform(0.2, 1), radius_m / 2
        )

    def _paint_tree(self) -> None:
        rng = self._rng
        radius_m = self._sample_log_uniform(0.4, 4)
        side = 2 * round(radius_m * self._px_per_m) + 1
        x, y = np.meshgrid(*[np.linspace(-1, 1, side, dtype=np.float32)] * 2)
        foliage = self._sample_noise_patch(side)
        alpha = (4 * (0.75 - np.hypot(x, y)) + rng.uniform(0.4, 1.2) * foliage).clip(0, 1) * (
            np.hypot(x, y) < 1
        )
        sunlight = foliage / 2 - self._shadow_direction[0] * x - self._shadow_direction[1] * y
        warmth = self._clutter_contrast * (
            rng.uniform(-0.3, 0.3) + 0.35 * self._sunshine * sunlight.clip(-1, 2)
        )
        reflectance = rng.uniform(0.1, 0.4) * (1 + 0.5 * sunlight)
        self._paint_object(alpha, self._sample_position(), warmth, reflectance, radius_m)

    def _paint_person(self) -> tuple[float, float, float, float]:
        """Return the person's box."""
        rng = self._rng
        capsules = sample_figure(self._depression_deg, rng)
        # Clothes insulate, so the head and the limbs are usually warmer than the torso.
        warmths = {
            "head": rng.uniform(0.6, 1),
            "torso": rng.uniform(0.4, 1),
            "arm": rng.uniform(0.5, 1),
            "leg": rng.uniform(0.6, 1),
        }
        reflectances = {body_part: rng.random() ** 2 for body_part in RADII_M}
        build = rng.uniform(0.9, 1.3)
        layers = np.dstack([self._make_mask(1.3)] * 3)
        for body_part, endpoints_m in capsules:
            color = (255, 255 * warmths[body_part], 255 * reflectances[body_part])
            self._draw_capsule(layers, endpoints_m, build * RADII_M[body_part], color)
        left, top, width, height = np.divide(cv2.boundingRect(layers[..., 0].copy()), SUPERSAMPLING)

        alpha, warmth, reflectance = cv2.split(_downsample_mask(layers))
        warmth, reflectance = (layer / alpha.clip(min=1e-3) for layer in (warmth, reflectance))
        exposed = alpha * (1.5 * self._sample_noise_patch(len(alpha)) + rng.uniform(0.3, 6)).clip(0, 1)
        if exposed.sum() > MIN_EXPOSED_FRACTION * alpha.sum():
            alpha = exposed
        position = rng.integers(IMAGE_SIDE_PX - len(alpha), size=2)
        self._paint_object(
            alpha, position, self._person_contrast * rng.uniform(1, 1.5) * warmth, reflectance, 0.5
        )
        x, y = position.tolist()
        # Annotators include the blur around a person.
        return x + left - 1, y + top - 1, x + left + width + 1, y + top + height + 1

    def _paint_object(
        self,
        alpha: np.ndarray,
        position: np.ndarray,
        warmth: np.ndarray | float,
        reflectance: np.ndarray | float,
        height_m: float,
    ) -> None:
        """Paint a square sprite and its shadow. `position` is its top left corner; `warmth` is relative."""
        shadow_position = position + (self._shadow_direction * height_m * self._px_per_m).astype(int)
        region, crop = self._get_region(shadow_position, len(alpha))
        shade = 0.6 * self._sunshine * alpha[crop]
        region[..., 0] -= shade * height_m**0.5
        region[..., 1] *= 1 - shade

        region, crop = self._get_region(position, len(alpha))
        if region.size:
            texture = 1 + 0.15 * self._sample_noise_patch(len(alpha))
            sprite = np.dstack([region[..., 0].mean() + warmth * texture, reflectance * texture])
            region += alpha[crop][..., None] * (sprite[crop] - region)

    def _get_region(self, position: np.ndarray, side: int) -> tuple[np.ndarray, tuple[slice, slice]]:
        """Return the view of the image that a sprite covers, and the part of the sprite that lies in it."""
        x, y = position
        (left, top), (right, bottom) = np.clip([position, position + side], 0, IMAGE_SIDE_PX)
        region = self._image[top:bottom, left:right]
        first_row, first_column = max(top - y, 0), max(left - x, 0)
        return region, np.s_[first_row : first_row + bottom - top, first_column : first_column + right - left]

    def _make_mask(self, radius_m: float) -> np.ndarray:
        """Return a blank, supersampled square whose center is the origin."""
        side_px = min(2 * int(np.ceil(radius_m * self._px_per_m)), IMAGE_SIDE_PX)
        return np.zeros((SUPERSAMPLING * side_px,) * 2, np.uint8)

    def _draw_capsule(
        self, mask: np.ndarray, endpoints_m: np.ndarray, radius_m: float, color: tuple[float, ...] = (255,)
    ) -> None:
        scale = SUPERSAMPLING * self._px_per_m
        start, end = (len(mask) / 2 + scale * endpoints_m).round().astype(int).tolist()
        cv2.line(mask, start, end, color, max(round(2 * radius_m * scale), 1))

    def _apply_optics(self, image: np.ndarray, max_blur_px: float, max_noise_std: float) -> np.ndarray:
        """Return the image with a camera's blur, noise and sharpening."""
        rng = self._rng
        blurred: np.ndarray = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, max_blur_px))
        image = blurred + rng.uniform(0, max_noise_std) * rng.standard_normal(image.shape, np.float32)
        return image + rng.random() ** 2 * (image - cv2.GaussianBlur(image, (0, 0), 2))

    def _sample_noise_patch(self, side: int) -> np.ndarray:
        top, left = self._rng.integers(IMAGE_SIDE_PX - side + 1, size=2)
        return self._fine_noise[top : top + side, left : left + side]

    def _sample_position(self) -> np.ndarray:
        return self._rng.integers(-IMAGE_SIDE_PX // 8, IMAGE_SIDE_PX, 2)

    def _sample_log_uniform(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self._rng.random())


def _downsample_mask(mask: np.ndarray) -> np.ndarray:
    """Return a supersampled uint8 mask at the image's resolution, as float32 in [0, 1]."""
    side = len(mask) // SUPERSAMPLING
    return cv2.resize(mask, (side, side), interpolation=cv2.INTER_AREA) * np.float32(1 / 255)
