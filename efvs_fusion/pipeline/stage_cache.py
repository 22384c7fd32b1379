"""Reusing a stage, with its loaded networks, for configs that differ only in reconfigurable parameters."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from efvs_fusion.config import RECONFIGURABLE, NetworkConfig
from efvs_fusion.detection.detector import Detector
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.io.parameter_files import list_network_files
from efvs_fusion.registration.estimator import AlignmentEstimator

StageT = TypeVar("StageT", AlignmentEstimator, Fuser, Detector)

MAX_STAGE_COUNT = 8
NETWORK_SELECTION_PARAMETER = "method"  # Reconfigurable, but each value is another network.


class StageCache:
    def __init__(self) -> None:
        self._load_stage: Callable[..., Any] = lru_cache(MAX_STAGE_COUNT)(_load_stage)

    def get_stage(self, stage_class: type[StageT], config: Any) -> StageT:
        """Return a stage that uses `config` until the next call. It is reloaded if its files have changed."""
        file_versions = tuple(map(_get_file_version, list_network_files(config)))
        stage: StageT = self._load_stage(stage_class, _reset_reconfigurable_parameters(config), file_versions)
        stage.config = config
        return stage


def _load_stage(stage_class: Any, config: NetworkConfig, _file_versions: object) -> Any:
    return stage_class(config)


def _reset_reconfigurable_parameters(config: NetworkConfig) -> NetworkConfig:
    defaults = {
        name: field.default
        for name, field in type(config).model_fields.items()
        if field.json_schema_extra == RECONFIGURABLE and name != NETWORK_SELECTION_PARAMETER
    }
    return config.model_copy(update=defaults)


def _get_file_version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns  # `cp -p` preserves the mtime.
