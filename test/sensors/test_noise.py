import numpy as np
import pytest
from support.thermal_scene import SCENE

from efvs_fusion.sensors.noise import estimate_noise_std


@pytest.mark.parametrize("noise_std", [0.02, 3, 40])
def test_noise_is_measured_despite_the_scene_and_a_saturated_region(noise_std):
    image = noise_std * (200 * SCENE + np.random.default_rng(0).standard_normal(SCENE.shape))
    image[:200] = image.max()
    assert estimate_noise_std(image.astype(np.float32)) == pytest.approx(noise_std, rel=0.15)
