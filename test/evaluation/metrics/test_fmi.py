"""The edge detector of feature mutual information."""

import numpy as np

from efvs_fusion.evaluation.metrics.fmi import detect_edges


def test_step_gives_an_edge_one_pixel_wide():
    step = np.tile(np.repeat(np.uint8([10, 200]), 10), (8, 1))
    _, edge_columns = np.nonzero(detect_edges(step))
    assert np.array_equal(edge_columns, [10] * 8)
    assert np.array_equal(detect_edges(step.T), detect_edges(step).T)
