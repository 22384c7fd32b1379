"""The Python API, on NumPy arrays. Color is BGR, as in OpenCV, and `settings` are the nodes' parameters."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike, fspath
from typing import Any

import numpy as np

from efvs_fusion.config import STAGE_PARAMETER_NAMES, Config
from efvs_fusion.detection.boxes import Detection
from efvs_fusion.errors import InputError, validate_names
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.pipeline.frame_stream import FrameStream
from efvs_fusion.pipeline.image_pair import ImagePairPipeline
from efvs_fusion.pipeline.stage_cache import StageCache
from efvs_fusion.sensors.encodings import convert_array

_STAGE_CACHE = StageCache()
_PIPELINE_LOCK = threading.Lock()  # A compiled network is not reentrant.


class Pipeline(FrameStream):
    """Processes one stream frame by frame, with a steady gain, a tracked alignment and object IDs.

    An instance has its own networks and state, and is for one thread at a time.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(_load_config(settings))


def fuse(
    thermal: np.ndarray,
    visible: np.ndarray,
    alignment: Alignment | None = None,
    *,
    aligned: bool = False,
    **settings: Any,
) -> np.ndarray:
    """Return the fused (H, W, 3) uint8 BGR image in the visible geometry.

    Registration is skipped if `alignment` is a result of `register`, or if the images are already `aligned`.
    """
    if alignment is not None and (aligned or not isinstance(alignment, Alignment)):
        raise InputError("alignment: expected a result of `register`, and no `aligned`")
    images = convert_array("thermal", thermal), convert_array("visible", visible)
    with _acquire_pipeline(settings) as pipeline:
        return (
            pipeline.fuse_with_alignment(*images, alignment)
            if alignment
            else pipeline.fuse_images(*images, aligned)
        )


def register(thermal: np.ndarray, visible: np.ndarray, **settings: Any) -> Alignment:
    """Return the alignment: its (3, 3) `visible_from_thermal`, and `trusted` if the images confirm that."""
    with _acquire_pipeline(settings) as pipeline:
        return pipeline.register_images(
            [(convert_array("thermal", thermal), convert_array("visible", visible))]
        )


def detect(image: np.ndarray, **settings: Any) -> list[Detection]:
    """Return the objects, each with a `label`, a `score` and a `box` (x0, y0, x1, y1) in pixels."""
    with _acquire_pipeline(settings) as pipeline:
        return pipeline.detector.detect_in_image(convert_array("visible", image))


@contextmanager
def _acquire_pipeline(settings: dict[str, Any]) -> Iterator[ImagePairPipeline]:
    with _PIPELINE_LOCK:
        yield ImagePairPipeline(_load_config(settings), _STAGE_CACHE)


def _load_config(settings: dict[str, Any]) -> Config:
    validate_names(settings, ["params_file", *STAGE_PARAMETER_NAMES])
    paths = {name: fspath(value) for name, value in settings.items() if isinstance(value, PathLike)}
    return Config.load(**(settings | paths))
