"""NIQE against a reference implementation."""

import numpy as np
import pytest
from support.metrics import make_scene

from efvs_fusion.evaluation.metrics.niqe import PristineModel, compute_niqe


def test_niqe_matches_mmagic():
    """The expected value is from mmagic 1.2's `niqe_core`, which rounds shape parameters to 0.001."""
    _, _, fused = make_scene(200, 300)
    model = PristineModel(np.zeros(36), np.eye(36))
    assert compute_niqe(fused, model) == pytest.approx(8.348783, rel=2e-4)
