"""Sensor stamps for tests."""

import numpy as np

from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND

NANOSECONDS_PER_MILLISECOND = NANOSECONDS_PER_SECOND // 1000


def make_stamps(rate_hz, start_s=0.0, end_s=4.0, jitter_ms=0, seed=0):
    """Return stamps in nanoseconds, on a clock that reads 100 s at time zero."""
    stamps_ns = np.arange(start_s, end_s, 1 / rate_hz) * NANOSECONDS_PER_SECOND + 100 * NANOSECONDS_PER_SECOND
    jitter_ns = (
        np.random.default_rng(seed).uniform(-1, 1, len(stamps_ns)) * jitter_ms * NANOSECONDS_PER_MILLISECOND
    )
    return (stamps_ns + jitter_ns).astype(int).tolist()
