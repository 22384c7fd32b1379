"""The benchmarks that do not need ROS. Each latency is a median in milliseconds, after a warm-up."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import nn

from efvs_fusion.benchmark.clip import CLIP_RATE_HZ, Clip, make_example_inputs
from efvs_fusion.config import Config
from efvs_fusion.conversions.readers import read_frame
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.inference.engine import load_engine
from efvs_fusion.inference.onnx_export import compute_psnr
from efvs_fusion.io.rosbag.writer import message_builder
from efvs_fusion.models.adapters import Uint8InputAdapter
from efvs_fusion.models.network_id import NetworkId
from efvs_fusion.models.registry import load_network
from efvs_fusion.pipeline.sequence import FrameResult, SequencePipeline
from efvs_fusion.sensors.synchronizer import FramePair
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

Metrics = dict[str, float]  # The keys are public: `efvs bench --json` prints them.

MIN_RUN_COUNT = 3
MIN_MEASUREMENT_DURATION_S = 1.5
WARM_UP_FRAME_COUNT = 2 * CLIP_RATE_HZ
LATENCY_FRAME_COUNT = 2 * CLIP_RATE_HZ
THROUGHPUT_FRAME_COUNT = 6 * CLIP_RATE_HZ


def measure_latency_ms(function: Callable[[], object]) -> float:
    """Return the median duration of repeated calls to `function`, after one warm-up call."""
    function()
    durations_s: list[float] = []
    while len(durations_s) < MIN_RUN_COUNT or sum(durations_s) < MIN_MEASUREMENT_DURATION_S:
        start_s = time.perf_counter()
        function()
        durations_s.append(time.perf_counter() - start_s)
    return 1000 * median(durations_s)


def time_network(name: str, clip: Clip, config: Config) -> Metrics:
    """Measure a network's host-to-host latency, against eager float32 PyTorch on the same device."""
    inputs = make_example_inputs(name, *clip.compute_luminance_pair(), config.fusion.theta)
    network = NetworkId.from_config(name, config.fusion)
    engine = load_engine(network, config.fusion)
    baseline_module = Uint8InputAdapter(load_network(network)).eval().to(engine.device_name)

    def run_engine() -> np.ndarray:
        return engine.run_inference(*inputs)

    @torch.inference_mode()
    def run_baseline() -> np.ndarray:
        tensors = [torch.tensor(values, device=engine.device_name) for values in inputs]
        return baseline_module(*tensors).cpu().numpy()

    engine_ms = measure_latency_ms(run_engine)
    baseline_ms = measure_latency_ms(run_baseline)
    return {
        "ms": engine_ms,
        "baseline ms": baseline_ms,
        "speed-up": baseline_ms / engine_ms,
        "PSNR dB": compute_psnr(run_engine(), run_baseline()),
    }


def time_stages(clip: Clip, config: Config) -> Metrics:
    """Measure the latency of each stage, and the throughput of all four stages on concurrent threads.

    Fusion includes decoding and encoding its messages. The other stages start from decoded frames.
    """
    pipeline = SequencePipeline(config)
    readings = clip.loop_readings(NANOSECONDS_PER_SECOND)

    def process_frames(frame_count: int, overlapped: bool) -> list[FrameResult]:
        with closing(pipeline.process_readings(readings, overlapped)) as results:
            return list(islice(results, frame_count))

    warm_up_results = process_frames(WARM_UP_FRAME_COUNT, overlapped=False)
    frame_durations_s = [
        result.stage_durations_s for result in process_frames(LATENCY_FRAME_COUNT, overlapped=False)
    ]

    start_s = time.perf_counter()
    processed_count = len(process_frames(THROUGHPUT_FRAME_COUNT, overlapped=True))
    throughput_hz = processed_count / (time.perf_counter() - start_s)

    metrics = {"fusion ms": _measure_fusion_latency_ms(pipeline.fuser, warm_up_results)}
    metrics["MMDRFuse ms"] = _measure_peer_latency_ms(clip)
    metrics["fusion speed-up"] = metrics["MMDRFuse ms"] / metrics["fusion ms"]
    for stage in ("registration", "detection"):
        durations_s = [durations[stage] for durations in frame_durations_s if stage in durations]
        if durations_s:
            metrics[f"{stage} ms"] = 1000 * median(durations_s)
    metrics["all four, frames/s"] = throughput_hz
    return metrics


def time_commands(recording_path: Path, arguments: Sequence[str]) -> Metrics:
    """Measure `efvs run` with these extra `arguments`, and `efvs --help`, each in a new process."""
    with TemporaryDirectory() as output_directory:
        start_s = time.perf_counter()
        output = _run_efvs("run", str(recording_path), "-o", output_directory, "--json", *arguments)
        duration_s = time.perf_counter() - start_s
    return {
        "run, frames/s": json.loads(output)["fps"],
        "run, whole s": duration_s,
        "--help ms": measure_latency_ms(lambda: _run_efvs("--help")),
    }


def _measure_fusion_latency_ms(fuser: Fuser, results: Sequence[FrameResult]) -> float:
    """Time fusion from two Image messages to the output message's bytes, on the pairs in `results`."""
    alignment = results[-1].alignment
    pairs = [result.pair for result in results]
    message_pairs = [
        (_make_image_message(pair.thermal.image), _make_image_message(pair.visible.image))
        for pair in pairs
        if pair.thermal and pair.visible
    ]
    indexed_message_pairs = enumerate(cycle(message_pairs))

    def fuse_next_pair() -> None:
        frame_index, (thermal_message, visible_message) = next(indexed_message_pairs)
        stamp_ns = frame_index * NANOSECONDS_PER_SECOND // CLIP_RATE_HZ
        thermal = read_frame(thermal_message, "thermal").shift_stamp(stamp_ns)
        visible = read_frame(visible_message, "visible").shift_stamp(stamp_ns)
        fused = fuser.fuse_pair(FramePair(visible=visible, thermal=thermal, thermal_age_ns=0), alignment)
        if fused:
            np.array(_make_image_message(fused.frame.image, stamp_ns).data)  # Publishing copies the data.

    return measure_latency_ms(fuse_next_pair)


@torch.inference_mode()
def _measure_peer_latency_ms(clip: Clip) -> float:
    """Time the layers of MMDRFuse, the fastest published network, in eager PyTorch on the CPU."""
    convolve = partial(nn.Conv2d, kernel_size=3, padding=1, padding_mode="reflect")
    network = nn.Sequential(convolve(2, 4), nn.ReLU(), convolve(4, 1), nn.Sigmoid())
    images = torch.from_numpy(np.stack(clip.compute_luminance_pair()))[None] / 255
    return measure_latency_ms(lambda: network(images))


def _make_image_message(image: np.ndarray, stamp_ns: int = 0) -> Any:
    return message_builder.make_image(message_builder.make_header(stamp_ns), image)


def _run_efvs(*arguments: str) -> bytes:
    command = [sys.executable, "-m", "efvs_fusion", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
