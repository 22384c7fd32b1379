"""Loading of the trained networks for tests."""

import pytest
import torch

from efvs_fusion.config import FusionConfig
from efvs_fusion.errors import InputError
from efvs_fusion.inference.engine import load_engine
from efvs_fusion.models.network_id import NetworkId
from efvs_fusion.models.registry import load_network

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")),
]


def load_network_or_skip(name):
    """Return the shipped network, or skip the test if its Hugging Face backbone is unavailable."""
    try:
        return load_network(NetworkId(name))
    except InputError as error:
        if "cannot load the model" not in str(error):
            raise
        pytest.skip(str(error))


def load_engine_or_skip(name, live=False, **parameters):
    load_network_or_skip(name)
    return load_engine(NetworkId(name), FusionConfig(**parameters), live)
