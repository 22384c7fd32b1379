"""The base class through which a network states its requirements to the inference backends."""

import torch
from torch import nn


class Network(nn.Module):
    """A module with inference requirements, which also apply to every module that contains it."""

    # Reduced-precision types in which the output is too inaccurate. The backends use float32 instead.
    unsupported_dtypes: tuple[torch.dtype, ...] = ()
    # Whether `torch.compile` speeds up GPU inference enough to justify its compile time.
    benefits_from_compile: bool = False

    def get_metadata(self) -> dict[str, str]:
        """Return what a weight file or an export must record for the network to be rebuilt or decoded."""
        return {}


def list_networks(module: nn.Module) -> list[Network]:
    """Return every `Network` among `module` and its submodules."""
    return [submodule for submodule in module.modules() if isinstance(submodule, Network)]
