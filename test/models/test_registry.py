"""The networks that the registry builds."""

import pytest
from support.networks import load_network_or_skip

from efvs_fusion.config import FUSION_NETWORK_NAMES, NETWORK_NAMES
from efvs_fusion.models.base import Network
from efvs_fusion.models.registry import FUSION_NETWORK_FACTORIES, NETWORK_FACTORIES


def test_registry_has_every_configurable_network():
    assert set(NETWORK_FACTORIES) == set(NETWORK_NAMES)
    assert set(FUSION_NETWORK_FACTORIES) == set(FUSION_NETWORK_NAMES)


@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_inference_requirements_are_declared_on_network_subclasses(name):
    network = load_network_or_skip(name)
    assert isinstance(network, Network)
    assert network.benefits_from_compile == (name in ("meeafusion", "transformer_ae"))
    # The backends ignore these attributes on any other class.
    for module in network.modules():
        if hasattr(module, "unsupported_dtypes") or hasattr(module, "benefits_from_compile"):
            assert isinstance(module, Network)
