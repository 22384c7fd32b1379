import pytest

from efvs_fusion.config import FusionConfig
from efvs_fusion.detection.boxes import Detection
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.simulation.simulator import ApproachSimulator, Scenario


@pytest.fixture(scope="session")
def cpu_fuser():
    return Fuser(FusionConfig(method="lite", device="cpu"))


@pytest.fixture(scope="session")
def sample_simulator():
    """The simulator of the sample's flight, which is not in the training data."""
    return ApproachSimulator(Scenario(seed=0, duration_s=4))


@pytest.fixture(scope="session")
def runway_scene(sample_simulator, cpu_fuser):
    """A fused image from late in the sample's flight, and its ground-truth objects."""
    time_s = 3.6
    thermal = sample_simulator.render_thermal(time_s)
    visible = sample_simulator.render_visible(time_s)
    ground_truth = sample_simulator.compute_ground_truth(time_s)
    alignment = Alignment(ground_truth.homography, (get_image_size(thermal), get_image_size(visible)))
    image = cpu_fuser.fuse_images(thermal, visible, alignment)
    return image, [Detection(label, 1.0, box) for label, box in ground_truth.objects]
