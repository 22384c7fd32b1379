"""Batching and gradients of the metrics that serve as losses."""

import numpy as np
import pytest
import torch
from support.metrics import make_scene

from efvs_fusion.evaluation.differentiable import (
    compute_edge_preservation,
    compute_sobel_gradients,
    ms_ssim,
    qabf,
    scd,
    ssim,
)

METRICS = [qabf, ssim, ms_ssim, scd]


@pytest.mark.parametrize("metric", METRICS)
def test_batch_score_is_the_mean_of_sample_scores(metric):
    batch = torch.tensor(np.stack([make_scene(), make_scene()[[2, 0, 1]] // 2])) / 255
    sample_scores = [metric(sample[None, :2], sample[None, 2:]).item() for sample in batch]
    assert metric(batch[:, :2], batch[:, 2:]).item() == pytest.approx(np.mean(sample_scores), abs=1e-5)


@pytest.mark.parametrize("metric", METRICS)
def test_gradients_match_finite_differences(metric):
    images = torch.rand(2, 3, 45, 48, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    sources = images[:, :2]
    fused = images.mean(1, keepdim=True).requires_grad_()
    assert torch.autograd.gradcheck(lambda fused: metric(sources, fused), fused, atol=1e-8, fast_mode=True)


@pytest.mark.parametrize("metric", METRICS)
def test_gradients_are_bounded_on_flat_identical_and_inverted_images(metric):
    textured = torch.tensor(make_scene()[0]) / 255
    black = torch.zeros_like(textured)
    gray = torch.full_like(textured, 0.7)
    scenes = [
        (black, black, black),
        (gray, gray, gray),
        (textured, textured, textured),
        (textured, gray, black),
        (gray, black, textured),
        (textured, 1 - textured, gray),
    ]
    for scene in scenes:
        images = torch.stack(scene)[None]
        fused = images[:, 2:].clone().requires_grad_()
        score = metric(images[:, :2], fused)
        score.backward()
        assert score.abs() <= 2.001
        assert fused.grad.abs().max() < 2


def test_wrapped_qabf_is_invariant_to_90_degree_rotation():
    def compute_wrapped_qabf(images):
        gradients = compute_sobel_gradients(images)
        return compute_edge_preservation(gradients[:, :, :2], gradients[:, :, 2:], wrap=True).item()

    images = torch.tensor(make_scene())[None] / 255
    rotated_images = images.rot90(1, (2, 3))
    assert compute_wrapped_qabf(images) == pytest.approx(compute_wrapped_qabf(rotated_images), abs=1e-4)
