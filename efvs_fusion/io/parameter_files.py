"""Listing the files that parameters refer to."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from efvs_fusion.config import Config
from efvs_fusion.topics import CAMERA_NAMES
from efvs_fusion.utils.files import read_yaml

NETWORK_PATH_PARAMETERS = ("weights", "model", "vit")
NETWORK_FILE_PATTERNS = ("*.safetensors", "*.safetensors.index.json", "*config.json")


def list_parameter_files(config: Config) -> Iterator[Path]:
    """Yield the files of the rig and of every stage's networks."""
    if config.calibration.rig:
        yield from list_rig_files(Path(config.calibration.rig).expanduser())
    for _, stage_config in config:
        yield from list_network_files(stage_config)


def list_network_files(stage_config: BaseModel) -> Iterator[Path]:
    """Yield the local weight and model files that one stage's parameters name."""
    for name, value in stage_config:
        if name in NETWORK_PATH_PARAMETERS and value:
            path = Path(value).expanduser()
            if path.is_file():
                yield path
            for pattern in NETWORK_FILE_PATTERNS:
                yield from sorted(path.glob(pattern))


def list_rig_files(path: Path) -> Iterator[Path]:
    """Yield a rig file and the camera_info files that it names."""
    yield path
    values = read_yaml(path)
    for camera_name in CAMERA_NAMES:
        if isinstance(values, dict) and isinstance(values.get(camera_name), str):
            yield path.parent / Path(values[camera_name]).expanduser()
