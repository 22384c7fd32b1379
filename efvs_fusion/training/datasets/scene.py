"""A labeled scene, and the pairs of input images that the detector is trained on for it."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from efvs_fusion.detection.boxes import Detection

MIN_VISIBLE_MEAN_GRAY_LEVEL = 50


class SceneSource(Enum):
    """Where a scene's labels come from."""

    LABELED = "labelled"
    PSEUDO_LABELED = "model-labelled"
    SIMULATED = "simulated"


@dataclass(frozen=True)
class Scene:
    """Aligned (H, W) uint8 images of one scene, and its objects in their pixel coordinates."""

    source: SceneSource
    thermal: np.ndarray  # As the camera gave it, if that was 8 bits. Otherwise after the AGC.
    visible: np.ndarray | None  # Luminance.
    objects: list[Detection]
    agc_thermal: np.ndarray | None = None  # The fusion stage's aligned thermal image.
    fused_images: tuple[np.ndarray, ...] = ()  # The luminance of its output.
    false_alarms: tuple[Detection, ...] = ()  # Of the detector that is being fine-tuned.

    def sample_inputs(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
        """Return an image and its aligned thermal image, which is None for a standalone image."""
        agc_thermal = self.thermal if self.agc_thermal is None else self.agc_thermal
        fused = self.fused_images[rng.integers(len(self.fused_images))] if self.fused_images else agc_thermal
        weighted_inputs = [
            (0.55, fused, agc_thermal),
            (0.05 if self.visible is None else 0.15, fused, None),
            (0.25 if self.visible is None else 0.08, self.thermal, None),
            (0.15 if self.visible is None else 0.06, agc_thermal, None),
        ]
        # Labels on objects that darkness, or simulated fog or foliage, hides would train false positives.
        if (
            self.source is not SceneSource.SIMULATED
            and self.visible is not None
            and self.visible[::8, ::8].mean() > MIN_VISIBLE_MEAN_GRAY_LEVEL
        ):
            weighted_inputs.append((0.25, self.visible, None))
        weights = np.array([weight for weight, _, _ in weighted_inputs])
        _, image, thermal = weighted_inputs[rng.choice(len(weights), p=weights / weights.sum())]
        return image, thermal
