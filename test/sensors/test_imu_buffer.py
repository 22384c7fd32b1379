"""Integrating the gyro between two exposures."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support.timing import NANOSECONDS_PER_MILLISECOND, make_stamps

from efvs_fusion.sensors.imu_buffer import ImuBuffer
from efvs_fusion.sensors.types import ImuSample


def integrate_between(buffer, start_ms, end_ms):
    return buffer.integrate_rotation(
        start_ms * NANOSECONDS_PER_MILLISECOND, end_ms * NANOSECONDS_PER_MILLISECOND
    )


@given(st.lists(st.floats(-1, 1), min_size=3, max_size=3), st.integers(0, 99))
def test_rotation_is_integrated_over_uneven_samples_with_half_missing(angular_velocity, seed):
    buffer = ImuBuffer()
    stamps_ns = make_stamps(200, end_s=1, jitter_ms=2, seed=seed)
    is_received = np.random.default_rng(seed).random(len(stamps_ns)) < 0.5
    for stamp_ns in np.compress(is_received, stamps_ns).tolist():
        buffer.add_sample(ImuSample(stamp_ns, np.array(angular_velocity), np.zeros(3)))
    expected = Rotation.from_rotvec(np.multiply(angular_velocity, 0.11)).inv().as_matrix()
    assert integrate_between(buffer, 100_500, 100_610) == pytest.approx(expected, abs=1e-9)
    assert integrate_between(buffer, 102_000, 102_100) is None
