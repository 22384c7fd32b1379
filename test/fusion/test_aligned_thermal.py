import numpy as np
import pytest

from efvs_fusion.detection.network_input import make_network_inputs, select_input_size
from efvs_fusion.fusion.aligned_thermal import ThermalAligner
from efvs_fusion.geometry.alignment import Alignment

THERMAL_SIZE = (640, 512)


def make_alignment(visible_size, scale):
    """Return an alignment in which a thermal pixel spans `scale` visible ones, with a common center."""
    x, y = (np.array(visible_size) - scale * np.array(THERMAL_SIZE)) / 2
    return Alignment(np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]]), (THERMAL_SIZE, visible_size))


@pytest.mark.parametrize(
    ("visible_size", "scale"), [((1920, 1080), 2.2), ((3840, 2160), 4.4), ((3840, 2160), 2.5)]
)
def test_network_input_keeps_thermal_resolution_and_position(visible_size, scale):
    thermal = np.zeros(THERMAL_SIZE[::-1], np.uint8)
    thermal[252:260, 316:324] = 255
    aligned = ThermalAligner().prepare_image(thermal, make_alignment(visible_size, scale))()
    fused = np.full((*visible_size[::-1], 3), 77, np.uint8)
    _, network_thermal = make_network_inputs(fused, aligned, select_input_size(fused, aligned))

    rows, columns = np.nonzero(network_thermal > 128)
    assert {len(set(rows)), len(set(columns))} <= {8, 9}
    assert (rows.mean(), columns.mean()) == pytest.approx(np.divide(network_thermal.shape, 2), abs=1.5)
    # Black inside the thermal field of view is data. Outside it, the fused image takes over.
    middle_row = network_thermal[len(network_thermal) // 2 - 20]
    assert (middle_row[0], middle_row[len(middle_row) // 2]) == (77, 1)


def test_size_is_constant_while_the_alignment_jitters():
    aligner = ThermalAligner()
    thermal = np.zeros(THERMAL_SIZE[::-1], np.uint8)
    scales = 1920 / 864 * np.random.default_rng(0).uniform(0.992, 1.008, 10)
    assert (
        len({aligner.prepare_image(thermal, make_alignment((1920, 1080), scale))().shape for scale in scales})
        == 1
    )
