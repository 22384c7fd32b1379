"""Weight files and Hugging Face models."""

import pytest
from torch import nn

from efvs_fusion.errors import InputError
from efvs_fusion.models.loading import (
    PRETRAINED_SUBMODULE_NAME,
    get_trained_tensors,
    load_hub_model,
    load_weights,
    save_tensors,
)


def make_module():
    return nn.ModuleDict({PRETRAINED_SUBMODULE_NAME: nn.Linear(2, 2), "head": nn.Linear(2, 2)})


def test_weight_file_omits_the_pretrained_submodule(tmp_path):
    saved_module = make_module()
    tensors = get_trained_tensors(saved_module)
    assert set(tensors) == {"head.weight", "head.bias"}
    save_tensors(tensors, tmp_path / "example.safetensors", {})

    module = make_module()
    pretrained_weight = module[PRETRAINED_SUBMODULE_NAME].weight.clone()
    load_weights(module, "example", str(tmp_path))

    assert module["head"].weight.equal(saved_module["head"].weight)
    assert module[PRETRAINED_SUBMODULE_NAME].weight.equal(pretrained_weight)


def test_loading_restores_the_logging_settings_of_transformers(tmp_path):
    transformers_logging = pytest.importorskip("transformers").logging
    verbosity = transformers_logging.get_verbosity()
    has_progress_bar = transformers_logging.is_progress_bar_enabled()

    with pytest.raises(InputError, match="cannot load the model"):
        load_hub_model("AutoConfig", str(tmp_path))

    assert transformers_logging.get_verbosity() == verbosity
    assert transformers_logging.is_progress_bar_enabled() == has_progress_bar
