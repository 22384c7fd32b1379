import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from efvs_fusion.calibration.gyro_integration import GyroIntegrator


@given(st.integers(0, 1000))
def test_integrated_rotations_match_an_analytic_trajectory(seed):
    rng = np.random.default_rng(seed)
    amplitudes_rad, phases_rad, gyro_bias = rng.uniform(-0.5, 0.5, (3, 3))
    sample_times_s = np.sort(rng.uniform(0, 2, 2000))
    intervals_s = np.sort(rng.uniform(0.1, 1.9, (5, 2)))

    def compute_attitudes(times_s):
        return Rotation.from_rotvec(amplitudes_rad * np.sin(times_s[:, None] * [3, 4, 5] + phases_rad))

    def compute_start_from_end(start_s, end_s):
        return compute_attitudes(start_s).inv() * compute_attitudes(end_s)

    rates = compute_start_from_end(sample_times_s - 1e-5, sample_times_s + 1e-5).as_rotvec() / 2e-5
    gyro = GyroIntegrator.from_samples(np.column_stack([sample_times_s, rates + gyro_bias]))
    start_from_end, _ = gyro.integrate_rotations(intervals_s, gyro_bias, gyro_scale=1.0)
    assert start_from_end == pytest.approx(compute_start_from_end(*intervals_s.T).as_matrix(), abs=2e-4)
