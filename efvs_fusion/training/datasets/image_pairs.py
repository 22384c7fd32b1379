"""Aligned thermal and visible training pairs, from image directories and from the simulator."""

from pathlib import Path

import cv2
import numpy as np

from efvs_fusion.errors import InputError
from efvs_fusion.geometry.homography import Size, get_image_size, warp_image
from efvs_fusion.io.images import list_image_pairs, read_image
from efvs_fusion.sensors.agc import ThermalAgc
from efvs_fusion.sensors.encodings import compute_luminance, convert_to_bgr8
from efvs_fusion.sensors.types import Frame
from efvs_fusion.simulation.simulator import ApproachSimulator, Scenario

AlignedPair = np.ndarray  # (H, W, 2) uint8: thermal, then visible luminance.

MAX_WIDTH_PX = 640
PAIRS_PER_FLIGHT = 5
FIRST_FLIGHT_SEED = 1  # Seed 0 is the sample bag, which is held out.


def load_pair_dataset(root_directory: Path, flight_count: int) -> list[AlignedPair]:
    """Return the pairs under `root_directory`, followed by those of `flight_count` simulated approaches."""
    return read_pairs(root_directory) + simulate_pairs(flight_count)


def read_pairs(root_directory: Path) -> list[AlignedPair]:
    """Return the pairs of every directory in the tree that has `thermal` and `visible` subdirectories."""
    directories = [path for path in find_dataset_directories(root_directory) if (path / "visible").is_dir()]
    if not directories:
        raise make_no_pairs_error(root_directory)
    pairs = []
    for directory in directories:
        paths_by_name = list_image_pairs(directory / "thermal", directory / "visible")
        for thermal_path, visible_path in paths_by_name.values():
            pairs.append(_stack_pair(read_image(thermal_path), read_image(visible_path)))
    return pairs


def simulate_pairs(flight_count: int) -> list[AlignedPair]:
    """Return `PAIRS_PER_FLIGHT` pairs from each simulated approach, in random visibility and daylight."""
    pairs = []
    for seed in range(FIRST_FLIGHT_SEED, FIRST_FLIGHT_SEED + flight_count):
        rng = np.random.default_rng(seed)
        visibility_m = sample_log_uniform(300, 5000, rng)
        scenario = Scenario(seed, visibility_m=visibility_m, daylight=rng.uniform(0.1, 1), sway=2)
        simulator = ApproachSimulator(scenario)
        for time_s in rng.uniform(0, scenario.duration_s, PAIRS_PER_FLIGHT):
            visible = simulator.render_visible(time_s)
            visible_from_thermal = simulator.compute_ground_truth(time_s).homography
            thermal = warp_image(
                simulator.render_thermal(time_s), visible_from_thermal, get_image_size(visible)
            )
            pairs.append(_stack_pair(thermal, visible))
    return pairs


def find_dataset_directories(root_directory: Path) -> list[Path]:
    """Return every directory in the tree that contains `thermal`, sorted."""
    return sorted(path.parent for path in root_directory.rglob("thermal"))


def make_no_pairs_error(root_directory: Path) -> InputError:
    return InputError(f"{root_directory}: found no directory with `thermal` and `visible` subdirectories")


def sample_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def apply_agc(thermal: np.ndarray) -> np.ndarray:
    """Return a single thermal image as uint8, with its contrast stretched as the pipeline does."""
    return ThermalAgc().process_frame(Frame(0, thermal))


def convert_thermal_to_uint8(thermal: np.ndarray) -> np.ndarray:
    """Return a uint8 image unchanged, and apply AGC to any other."""
    return thermal if thermal.dtype == np.uint8 else apply_agc(thermal)


def limit_image_size(size: Size) -> Size:
    """Return `size` scaled down, if necessary, to a width of `MAX_WIDTH_PX`."""
    width, height = size
    limited_width = min(width, MAX_WIDTH_PX)
    return limited_width, height * limited_width // width


def _stack_pair(thermal: np.ndarray, visible: np.ndarray) -> AlignedPair:
    size = limit_image_size(get_image_size(visible))
    thermal = convert_thermal_to_uint8(compute_luminance(thermal))
    visible = compute_luminance(convert_to_bgr8(visible))
    return np.dstack([cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in (thermal, visible)])
