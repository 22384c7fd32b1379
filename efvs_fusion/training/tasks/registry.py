"""The recipe of each shipped weight file, and its variants."""

from dataclasses import replace

from efvs_fusion.errors import InputError, validate_names
from efvs_fusion.models.meeafusion import ABLATIONS
from efvs_fusion.models.network_id import NetworkId
from efvs_fusion.models.registry import load_network
from efvs_fusion.training.tasks.detection import DETECTOR_RECIPE
from efvs_fusion.training.tasks.fusion import (
    AUTOENCODER_RECIPE,
    LITE_RECIPE,
    MEEAFUSION_RECIPE,
    MEEAFUSION_VARIANTS,
)
from efvs_fusion.training.tasks.registration import MATCHER_RECIPE, WINDOW_RECIPE
from efvs_fusion.training.trainer import Recipe

RECIPES = {
    "lite": LITE_RECIPE,
    "meeafusion": MEEAFUSION_RECIPE,
    "transformer_ae": AUTOENCODER_RECIPE,
    "matcher": MATCHER_RECIPE,
    "window": WINDOW_RECIPE,
    "detector": DETECTOR_RECIPE,
}
VARIANTS = {"meeafusion": MEEAFUSION_VARIANTS}

FINE_TUNING_STEP_DIVISOR = 10
FINE_TUNING_LEARNING_RATE_DIVISOR = 5
FINE_TUNING_INITIAL_PROGRESS = 0.5  # Past the autoencoder's phase with a shared encoder.


def get_recipe(network: str, variant: str, fine_tune: bool = False) -> Recipe:
    """Return the recipe for a variant ("" is the default); with `fine_tune`, from the shipped weights."""
    variants = {"": RECIPES[network]} | VARIANTS.get(network, {})
    validate_names([variant], list(variants), f"variant of {network}")
    recipe = variants[variant]
    if not fine_tune:
        return recipe
    if variant in ABLATIONS:
        raise InputError(f"cannot fine-tune the ablation {variant}: no weights ship for it")
    return replace(
        recipe,
        build_model=lambda: load_network(NetworkId(network)),
        steps=recipe.steps // FINE_TUNING_STEP_DIVISOR,
        learning_rate=recipe.learning_rate / FINE_TUNING_LEARNING_RATE_DIVISOR,
        initial_progress=FINE_TUNING_INITIAL_PROGRESS,
    )
