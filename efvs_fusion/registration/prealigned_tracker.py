"""The `aligned` method, for input that is already registered."""

from collections.abc import Sequence

from efvs_fusion.config import RegistrationConfig
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.crop import Crop
from efvs_fusion.inference.engine import InferenceEngine
from efvs_fusion.registration.matching import GrayImagePair
from efvs_fusion.sensors.synchronizer import FramePair


class PrealignedTracker:
    """An `AlignmentTracker` that takes both images to show the same view, on the user's authority."""

    def __init__(self, config: RegistrationConfig, live: bool = False) -> None:
        self.engines: list[InferenceEngine] = []

    def reset_state(self) -> None:
        """There is no state."""

    def track_alignment(
        self, images: GrayImagePair, pair: FramePair, previous: Alignment, config: RegistrationConfig
    ) -> Alignment:
        assert pair.thermal
        crop = pair.thermal.crop or Crop.from_whole_image(pair.thermal.image)
        return Alignment.from_registered_images(crop, images.visible.size)

    def estimate_alignment(self, image_pairs: Sequence[GrayImagePair], prior: Alignment) -> Alignment:
        thermal_size, visible_size = prior.sizes
        return Alignment.from_registered_images(Crop(thermal_size, thermal_size), visible_size)
