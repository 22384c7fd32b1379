"""Converting uint8 images to a network's tensors, inside the compiled graph."""

import torch
from torch import Tensor, nn


class Uint8InputAdapter(nn.Module):
    """Runs `module` on one unbatched example, and returns its output without the batch dimension."""

    def __init__(self, module: nn.Module, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.module = module
        self.dtype = dtype

    def forward(self, *inputs: Tensor) -> Tensor:
        batches = [convert_to_batch(values, self.dtype) for values in inputs]
        return self.module(*batches)[0]


def convert_to_batch(values: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Return a (H, W) or (H, W, C) uint8 image as (1, C, H, W) in [0, 1]. Other tensors are only cast."""
    if values.dtype != torch.uint8:
        return values.to(dtype)
    channels = values[None] if values.dim() == 2 else values.permute(2, 0, 1)
    return channels[None].to(dtype) * (1 / 255)
