"""Precision selection from the requirements that the networks declare."""

import pytest
import torch
from support.networks import load_network_or_skip

from efvs_fusion.inference.device import select_dtype, supports_dtype
from efvs_fusion.models.adapters import Uint8InputAdapter


@pytest.mark.parametrize(
    ("name", "expected_gpu_dtype", "supports_bfloat16"),
    [
        ("lite", torch.float16, True),
        ("detector", torch.float16, False),
        ("matcher", torch.float32, False),
        ("window", torch.float32, False),  # From its FeatureExtractor submodule.
    ],
)
def test_unsupported_dtypes_apply_to_enclosing_modules(name, expected_gpu_dtype, supports_bfloat16):
    module = Uint8InputAdapter(load_network_or_skip(name))
    assert select_dtype(module, torch.device("cuda")) == expected_gpu_dtype
    assert select_dtype(module, torch.device("cpu")) == torch.float32
    assert supports_dtype(module, torch.bfloat16) == supports_bfloat16
