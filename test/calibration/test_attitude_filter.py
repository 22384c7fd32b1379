import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from efvs_fusion.calibration.attitude_filter import AttitudeFilter
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, ImuSample

GRAVITY = 9.81
SAMPLE_RATE_HZ = 25
SAMPLE_COUNT = 60 * SAMPLE_RATE_HZ
CONVERGENCE_SAMPLE_COUNT = 10 * SAMPLE_RATE_HZ


def run_filter(rates, accels):
    """Return the filter's output for each sample."""
    attitude_filter = AttitudeFilter()
    return [
        attitude_filter.update_attitude(
            ImuSample(index * NANOSECONDS_PER_SECOND // SAMPLE_RATE_HZ, rate, accels[index])
        )
        for index, rate in enumerate(rates)
    ]


def compute_tilt_errors_deg(world_from_body, accels, gyro_bias=0.0):
    """Return the errors after CONVERGENCE_SAMPLE_COUNT samples, from which on there must be an estimate."""
    rates = (world_from_body[:-1].inv() * world_from_body[1:]).as_rotvec() * SAMPLE_RATE_HZ + gyro_bias
    estimates = run_filter(rates, accels)[CONVERGENCE_SAMPLE_COUNT:]
    estimated_up = [estimate[2] for estimate in estimates]
    expected_up = world_from_body.as_matrix()[CONVERGENCE_SAMPLE_COUNT:-1, 2]
    return np.degrees(np.linalg.norm(estimated_up - expected_up, axis=1))


def test_filter_estimates_the_gyro_bias():
    world_from_body = Rotation.from_euler("xy", np.tile([10, -20], (SAMPLE_COUNT, 1)), degrees=True)
    accels = world_from_body.inv().apply([0, 0, GRAVITY])
    errors_deg = compute_tilt_errors_deg(world_from_body, accels, gyro_bias=0.005)
    assert errors_deg[-10 * SAMPLE_RATE_HZ :].max() < 0.1


def test_filter_tracks_the_bank_angle_in_a_coordinated_turn():
    speed_mps = 20
    times_s = np.arange(SAMPLE_COUNT) / SAMPLE_RATE_HZ
    bank_rad = np.interp(times_s, [20, 22, 50, 52], [0, 1, 1, 0]) * np.radians(20)
    heading_rad = -np.cumsum(GRAVITY * np.tan(bank_rad) / speed_mps) / SAMPLE_RATE_HZ
    world_from_body = Rotation.from_euler("ZX", np.column_stack([heading_rad, bank_rad]))
    accels = np.outer(GRAVITY / np.cos(bank_rad), [0, 0, 1])
    assert compute_tilt_errors_deg(world_from_body, accels).max() < 1.5


@pytest.mark.parametrize(("vertical_accel", "should_converge"), [(GRAVITY, True), (1.0, False), (0.0, False)])
def test_filter_converges_only_if_the_specific_force_matches_gravity(vertical_accel, should_converge):
    rates = np.zeros((CONVERGENCE_SAMPLE_COUNT, 3))
    accels = np.tile([0, 0, vertical_accel], (CONVERGENCE_SAMPLE_COUNT, 1))
    has_converged = [estimate is not None for estimate in run_filter(rates, accels)]
    assert not any(has_converged[:SAMPLE_RATE_HZ])
    assert has_converged[-1] is should_converge
