"""The built-in detector's classes, architecture parameters and output encoding. Imports no PyTorch."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

CLASS_NAMES = ("person", "bicycle", "car")
METADATA_KEY = "detector"

FINE_STRIDE = 4
WEIGHTS_NAME = "detector"
BACKBONE_STRIDES = (8, 16, 32)
ANCHOR_SIZE_CELLS = 4  # The typical side of an object, in cells of the pyramid level that detects it.
MAX_LOG_SCALE = 5  # Of a box relative to its anchor.


HeadDepth = Annotated[int, Field(ge=0, le=8)]


class DetectorSpec(BaseModel, frozen=True, extra="forbid"):
    """Describes a detector network. Weight files and ONNX exports carry it in their metadata."""

    version: Literal[2] = 2
    class_names: tuple[str, ...] = Field(default=CLASS_NAMES, min_length=1)
    has_thermal_input: bool = True
    fine_channels: int = Field(default=24, ge=0, le=256)  # Of the level at `FINE_STRIDE`. 0 omits that level.
    # The hidden convolutions at each of `BACKBONE_STRIDES`.
    head_depths: tuple[HeadDepth, HeadDepth, HeadDepth] = (1, 2, 2)

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> "DetectorSpec":
        """Return the spec in a file's metadata. Raises ValueError if this release cannot read it."""
        return cls.model_validate_json(metadata[METADATA_KEY]) if METADATA_KEY in metadata else VERSION_1_SPEC

    def to_metadata(self) -> dict[str, str]:
        return {METADATA_KEY: self.model_dump_json()}

    @property
    def strides(self) -> tuple[int, ...]:
        """Of the pyramid levels, in the order of the network's output."""
        return (FINE_STRIDE, *BACKBONE_STRIDES) if self.fine_channels else BACKBONE_STRIDES


# Files of format version 1 have no spec in their metadata.
VERSION_1_SPEC = DetectorSpec(has_thermal_input=False, fine_channels=0, head_depths=(2, 2, 2))


@lru_cache(maxsize=4)
def make_anchor_grid(height: int, width: int, strides: tuple[int, ...]) -> np.ndarray:
    """Return (cells, 3) float32: each cell's center x, center y and stride in pixels, in output order."""
    anchors_by_level = []
    for stride in strides:
        rows, columns = np.indices((height // stride, width // stride)).reshape(2, -1)
        anchors_by_level.append(stride * np.column_stack([columns + 0.5, rows + 0.5, np.ones(len(rows))]))
    return np.vstack(anchors_by_level).astype(np.float32)


def decode_boxes(outputs: Any, anchors: Any) -> tuple[Any, Any]:
    """Return the boxes' (..., 2) centers and sizes in input pixels, from arrays or from tensors.

    This is outside the network because 16-bit floats cannot resolve single pixels.
    """
    strides = anchors[..., 2:]
    centers = anchors[..., :2] + outputs[..., :2] * strides
    sizes = math.e ** outputs[..., 2:4].clip(max=MAX_LOG_SCALE) * strides * ANCHOR_SIZE_CELLS
    return centers, sizes
