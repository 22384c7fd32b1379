"""Construction of each trained network from its name."""

from collections.abc import Callable

from torch import nn

from efvs_fusion.models.detector import load_detector
from efvs_fusion.models.feature_extractor import FeatureExtractor
from efvs_fusion.models.homography_regressor import HomographyRegressor
from efvs_fusion.models.lite import Lite
from efvs_fusion.models.loading import load_weights, read_variant
from efvs_fusion.models.meeafusion import MEEAFusion
from efvs_fusion.models.network_id import NetworkId
from efvs_fusion.models.transformer_ae import TransformerAutoencoder

NetworkFactory = Callable[[NetworkId], nn.Module]

FUSION_NETWORK_FACTORIES: dict[str, NetworkFactory] = {
    "lite": lambda _: Lite(),
    "meeafusion": lambda network: MEEAFusion(read_variant("meeafusion", network.weights)),
    "transformer_ae": lambda network: TransformerAutoencoder(network.vit),
}
NETWORK_FACTORIES: dict[str, NetworkFactory] = {
    **FUSION_NETWORK_FACTORIES,
    "matcher": lambda _: FeatureExtractor(),
    "window": lambda _: HomographyRegressor(),
    "detector": lambda network: load_detector(network.weights),
}


def load_network(network: NetworkId) -> nn.Module:
    return load_weights(NETWORK_FACTORIES[network.name](network), network.name, network.weights)
