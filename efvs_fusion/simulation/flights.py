"""The simulated flights over the airfield."""

from dataclasses import dataclass

import numpy as np

PERSON_SCATTER_M = (3, 9)  # Along the path and across it.


@dataclass(frozen=True)
class Flight:
    final_position_m: tuple[float, float, float]
    velocity_mps: tuple[float, float, float]
    camera_tilt_deg: float  # Below the aircraft's forward axis.
    runway_azimuth_deg: float = 0.0  # Of the world's x axis, counterclockwise from east.
    attitude_bias_std_deg: tuple[float, float, float] = (0, 0, 0)  # Of the autopilot, about x, y and z.
    person_spacing_m: float | None = None  # Of the people who stand along the path, if there are any.

    def compute_nominal_position(self, scene_time_s: float) -> np.ndarray:
        return self.final_position_m + np.array(self.velocity_mps) * scene_time_s

    def sample_person_positions(self, rng: np.random.Generator, duration_s: float) -> np.ndarray:
        """Return the (N, 2) positions of the standing people, in the strip that the camera sweeps."""
        if self.person_spacing_m is None:
            return np.empty((0, 2))
        final_x_m, y_m, height_m = self.final_position_m
        lead_m = height_m / np.tan(np.radians(self.camera_tilt_deg))
        xs_m = final_x_m + lead_m - np.arange(0, self.velocity_mps[0] * duration_s, self.person_spacing_m)
        return rng.uniform(-1, 1, (len(xs_m), 2)) * PERSON_SCATTER_M + [(x_m, y_m) for x_m in xs_m]


FLIGHTS = {
    # A small UAV on a 4.3 degree glide slope, up to the runway's threshold.
    "approach": Flight((-12, 0, 6.5), (20, 0, -1.5), camera_tilt_deg=4.5),
    # A level pass over the grass beside the runway.
    "search": Flight(
        (10, 27, 35),
        (8, 0, 0),
        camera_tilt_deg=48,
        runway_azimuth_deg=125,
        attitude_bias_std_deg=(0.2, 0.2, 0.5),
        person_spacing_m=18,
    ),
}
