"""The sensors of a simulated flight in fog: two cameras, an IMU, GNSS and an altimeter, with ground truth."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from efvs_fusion.calibration.rig import OPTICAL_FROM_BODY
from efvs_fusion.errors import InputError, validate_names
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.geodesy import GeoPoint
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, GnssFix, HeightSample, ImuSample, Reading
from efvs_fusion.simulation.flights import FLIGHTS
from efvs_fusion.simulation.navigation_sensors import ALTIMETER_RATE_HZ, GNSS_RATE_HZ, NavigationSensors
from efvs_fusion.simulation.renderer import THERMAL_BAND, VISIBLE_BAND, CameraView, SceneRenderer
from efvs_fusion.simulation.trajectory import SinusoidalPerturbation, Trajectory

EPOCH_NS = 1_731_000_000 * NANOSECONDS_PER_SECOND  # The stamp of simulation time 0.
IMU_RATE_HZ = 100
THERMAL_PHASE_S = 0.007  # The cameras are free-running, so their exposures do not coincide.

MOUNT_FLEX_AMPLITUDE_DEG = 0.07
MOUNT_FLEX_FREQUENCY_HZ = 0.11

THERMAL_OFFSET_COUNTS = 7200
THERMAL_GAIN_COUNTS = 1100  # Per unit of radiance.
THERMAL_NOISE_STD_COUNTS = 2.0
THERMAL_COLUMN_NOISE_STD_COUNTS = 1.2  # Fixed-pattern noise.

# In rad/s, m/s² and rad.
GYRO_BIAS_STD = 0.005
GYRO_NOISE_STD = 0.0015
ACCEL_BIAS_STD = 0.03
ACCEL_NOISE_STD = 0.03
ORIENTATION_NOISE_STD = 2e-4

LabeledBox = tuple[str, tuple[float, float, float, float]]  # The label, and x0, y0, x1, y1 in visible pixels.


@dataclass(frozen=True)
class Scenario:
    """The parameters of one flight. The field names are also the flags of `efvs simulate`."""

    seed: int = 0
    duration_s: float = 12.0  # A flight always ends at the same point, so a shorter one starts nearer.
    visibility_m: float = 400.0  # Outside the fog banks, whose density is inversely proportional to it.
    daylight: float = 0.35  # From 0 (night) to 1 (noon).
    thermal_hz: float = 24.0
    imu_time_offset_s: float = 0.015  # t_imu = t_camera + offset
    thermal_time_offset_s: float = 0.0  # t_thermal = t_visible + offset
    sway: float = 1.0  # Scales the turbulence.
    yaw_rate_dps: float = 0.0  # Positive to the left. The heading is along the runway at mid-flight.
    visible_hz: float = 24.0
    flight: str = "approach"  # A key of FLIGHTS.
    gnss_std_m: float = 0.3  # On each horizontal axis. The default is that of a receiver with corrections.

    def __post_init__(self) -> None:
        validate_names([self.flight], list(FLIGHTS), "flight")
        for name in ("duration_s", "visibility_m", "thermal_hz", "visible_hz", "gnss_std_m"):
            value = getattr(self, name)
            if not value > 0:
                raise InputError(f"{name} must be positive, not {value}")
        if not 0 <= self.daylight <= 1:
            raise InputError(f"daylight must be from 0 to 1, not {self.daylight}")
        if self.seed < 0:
            raise InputError(f"seed must be 0 or more, not {self.seed}")


@dataclass(frozen=True)
class ActorLocation:
    actor_index: int
    point: GeoPoint
    range_m: float  # From the camera.
    depression_deg: float


@dataclass(frozen=True)
class GroundTruth:
    homography: np.ndarray  # From thermal pixels to visible pixels, for simultaneous exposures.
    world_from_camera: np.ndarray  # The visible camera's rotation, to east-north-up.
    objects: list[LabeledBox]
    locations: list[ActorLocation]  # Of each of `objects`.


class ApproachSimulator:
    """Simulates the sensors. Each result is a pure function of `time_s`, on the visible camera's clock."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.visible_camera = Camera.from_field_of_view((720, 576), 36.0)
        self.thermal_camera = Camera.from_field_of_view((320, 256), 42.0)

        flight = FLIGHTS[scenario.flight]
        navigation_rng = self._make_noise_rng("navigation", 0)
        self.navigation = NavigationSensors(navigation_rng, flight, scenario.gnss_std_m)
        person_positions_m = flight.sample_person_positions(navigation_rng, scenario.duration_s)

        rng = np.random.default_rng(scenario.seed)
        mount_rotvec_deg = rng.normal((flight.camera_tilt_deg, 0, 0), 0.4)
        self.camera_from_imu = _make_rotation_matrix(mount_rotvec_deg) @ OPTICAL_FROM_BODY
        boresight_error_deg = rng.uniform(0.6, 1.0, 3) * rng.choice([-1, 1], 3)
        self.visible_from_thermal = _make_rotation_matrix(boresight_error_deg)
        self.gyro_bias = rng.normal(0, GYRO_BIAS_STD, 3)
        self._accel_bias = rng.normal(0, ACCEL_BIAS_STD, 3)
        self._thermal_column_offsets = rng.normal(
            0, THERMAL_COLUMN_NOISE_STD_COUNTS, self.thermal_camera.size[0]
        )
        self._mount_flex = SinusoidalPerturbation(
            rng, np.full(3, MOUNT_FLEX_AMPLITUDE_DEG), [MOUNT_FLEX_FREQUENCY_HZ]
        )
        self._trajectory = Trajectory(rng, flight, scenario.duration_s, scenario.sway, scenario.yaw_rate_dps)
        self._renderer = SceneRenderer(rng, scenario.visibility_m, person_positions_m)

        # A ray of unit depth has the length 1 / cos(field angle), so this is a cos³ falloff.
        ray_lengths = np.linalg.norm(self._make_visible_view(0).compute_rays(), axis=0)
        self._vignette = np.dstack([ray_lengths**-3] * 3)

    def render_visible(self, time_s: float) -> np.ndarray:
        """Return the visible image as (576, 720, 3) uint8 BGR."""
        illumination = 0.01 + self.scenario.daylight
        gain = 1.25 / illumination**0.6  # Auto exposure compensates only partly for low light.
        radiance = self._renderer.render_radiance(self._make_visible_view(time_s), VISIBLE_BAND, illumination)
        irradiance = cv2.GaussianBlur(radiance * self._vignette, (3, 3), 0.5)
        image = np.sqrt(1 - np.exp(-gain * irradiance))  # Highlight compression, then gamma.
        rng = self._make_noise_rng("visible", time_s)
        noise = rng.standard_normal(image.shape[:2], np.float32) * 0.8 * gain**0.5
        return cv2.addWeighted(image, 255, cv2.merge([noise] * 3), 1, 0, dtype=cv2.CV_8U)

    def render_thermal(self, time_s: float) -> np.ndarray:
        """Return the thermal image as (256, 320) uint16 raw counts."""
        view = self._make_thermal_view(time_s)
        radiance = cv2.GaussianBlur(self._renderer.render_radiance(view, THERMAL_BAND), (5, 5), 0.55)
        rng = self._make_noise_rng("thermal", time_s)
        noise = rng.normal(self._thermal_column_offsets, THERMAL_NOISE_STD_COUNTS, radiance.shape)
        return (THERMAL_OFFSET_COUNTS + THERMAL_GAIN_COUNTS * radiance + noise).round().astype(np.uint16)

    def sample_imu(self, time_s: float) -> ImuSample:
        """Return a noisy, biased IMU sample, stamped on the IMU's clock."""
        rng = self._make_noise_rng("imu", time_s)
        gyro = self._trajectory.compute_angular_rate(time_s) + rng.normal(self.gyro_bias, GYRO_NOISE_STD)
        accel = self._trajectory.compute_specific_force(time_s) + rng.normal(
            self._accel_bias, ACCEL_NOISE_STD
        )
        # An autopilot also reports its estimate of the orientation.
        orientation_error = Rotation.from_rotvec(rng.normal(0, ORIENTATION_NOISE_STD, 3)).as_matrix()
        enu_from_world = orientation_error @ self.navigation.estimated_enu_from_world
        enu_from_imu = enu_from_world @ self._trajectory.compute_world_from_imu(time_s)
        stamp_ns = _convert_to_stamp_ns(time_s + self.scenario.imu_time_offset_s)
        return ImuSample(stamp_ns, gyro, accel, enu_from_imu, frame_id="imu")

    def sample_navigation(self, sensor: str, time_s: float) -> GnssFix | HeightSample:
        """Return a noisy, biased sample of `gps` or `altitude`."""
        sample = self.navigation.sample_gnss if sensor == "gps" else self.navigation.sample_altimeter
        position_m = self._trajectory.compute_position(time_s)
        return sample(_convert_to_stamp_ns(time_s), position_m, self._make_noise_rng(sensor, time_s))

    def compute_ground_truth(self, time_s: float) -> GroundTruth:
        """Return the true alignment and attitude, and the boxes of the objects in the visible image."""
        view = self._make_visible_view(time_s)
        rotation = self._compute_visible_from_thermal(time_s)
        homography = self.visible_camera.matrix @ rotation @ np.linalg.inv(self.thermal_camera.matrix)
        actors = list(self._find_actors_in_view(view))
        return GroundTruth(
            homography / homography[2, 2],
            self.navigation.enu_from_world @ view.world_from_camera,
            [labeled_box for labeled_box, _ in actors],
            [location for _, location in actors],
        )

    def find_thermal_points(self, visible_points: np.ndarray, visible_ns: int, thermal_ns: int) -> np.ndarray:
        """Return the thermal pixels that show the same ground as (N, 2) visible ones, or NaN for the sky.

        Each stamp is on its own camera's clock.
        """
        visible_view = self._make_visible_view(convert_to_time_s(visible_ns))
        thermal_view = self._make_thermal_view(
            convert_to_time_s(thermal_ns) - self.scenario.thermal_time_offset_s
        )
        rays = self.visible_camera.compute_bearings(visible_points) @ visible_view.world_from_camera.T
        ranges_m = visible_view.position_m[2] / np.where(rays[:, 2:] < 0, -rays[:, 2:], np.nan)
        offsets_m = visible_view.position_m + ranges_m * rays - thermal_view.position_m
        homogeneous = offsets_m @ thermal_view.pixel_from_world.T
        return homogeneous[:, :2] / homogeneous[:, 2:]

    def generate_readings(self) -> Iterator[tuple[str, Frame | ImuSample | GnssFix | HeightSample]]:
        """Yield each sensor's name and reading for the whole flight, lazily and in order of true time."""
        schedule = heapq.merge(
            self._schedule_samples("imu", IMU_RATE_HZ),
            self._schedule_samples("gps", GNSS_RATE_HZ),
            self._schedule_samples("altitude", ALTIMETER_RATE_HZ),
            self._schedule_samples("visible", self.scenario.visible_hz),
            self._schedule_samples("thermal", self.scenario.thermal_hz, THERMAL_PHASE_S),
        )
        for time_s, sensor in schedule:
            if sensor == "visible":
                yield (
                    sensor,
                    Frame(_convert_to_stamp_ns(time_s), self.render_visible(time_s), "visible_optical"),
                )
            elif sensor == "thermal":
                stamp_ns = _convert_to_stamp_ns(time_s + self.scenario.thermal_time_offset_s)
                yield sensor, Frame(stamp_ns, self.render_thermal(time_s), "thermal_optical")
            elif sensor == "imu":
                yield sensor, self.sample_imu(time_s)
            else:
                yield sensor, self.sample_navigation(sensor, time_s)

    def generate_recording(self) -> Iterator[Reading]:
        """Yield the intrinsics and then the readings, as the pipeline takes them."""
        yield Reading(0, "visible_info", self.visible_camera)
        yield Reading(0, "thermal_info", self.thermal_camera)
        yield from (Reading(value.stamp_ns, sensor, value) for sensor, value in self.generate_readings())

    def _schedule_samples(
        self, sensor: str, rate_hz: float, start_s: float = 0.0
    ) -> Iterator[tuple[float, str]]:
        # The tolerance keeps rounding error from adding a sample at exactly `duration_s`.
        sample_count = int(np.ceil((self.scenario.duration_s - start_s) * rate_hz - 1e-9))
        return ((start_s + index / rate_hz, sensor) for index in range(sample_count))

    def _find_actors_in_view(self, view: CameraView) -> Iterator[tuple[LabeledBox, ActorLocation]]:
        for index, (label, quads) in enumerate(self._renderer.objects.list_actors(view.scene_time_s)):
            points_m = np.vstack([quad.compute_opaque_corners() for quad in quads])
            pixels = view.project_points(points_m)
            if pixels is None:
                continue
            corners = np.clip([pixels.min(axis=0), pixels.max(axis=0)], 0, view.camera.size)
            if (corners[0] < corners[1]).all():
                ground_m = (points_m.min(axis=0) + points_m.max(axis=0)) / 2 * (1, 1, 0)
                range_m = math.dist(ground_m, view.position_m)
                depression_deg = math.degrees(math.asin(view.position_m[2] / range_m))
                point = self.navigation.convert_to_geodetic(ground_m)
                yield (
                    (label, tuple(corners.ravel().tolist())),
                    ActorLocation(index, point, range_m, depression_deg),
                )

    def _compute_visible_from_thermal(self, time_s: float) -> np.ndarray:
        """Return the rotation between the cameras, including the mount's flex."""
        return _make_rotation_matrix(self._mount_flex.compute_offset(time_s)) @ self.visible_from_thermal

    def _make_visible_view(self, time_s: float) -> CameraView:
        return self._make_view(self.visible_camera, np.eye(3), time_s)

    def _make_thermal_view(self, time_s: float) -> CameraView:
        return self._make_view(self.thermal_camera, self._compute_visible_from_thermal(time_s), time_s)

    def _make_view(self, camera: Camera, visible_from_camera: np.ndarray, time_s: float) -> CameraView:
        world_from_visible = self._trajectory.compute_world_from_imu(time_s) @ self.camera_from_imu.T
        position_m = self._trajectory.compute_position(time_s)
        scene_time_s = time_s - self.scenario.duration_s
        return CameraView(camera, world_from_visible @ visible_from_camera, position_m, scene_time_s)

    def _make_noise_rng(self, sensor: str, time_s: float) -> np.random.Generator:
        return np.random.default_rng([self.scenario.seed, _convert_to_stamp_ns(time_s), *sensor.encode()])


def _make_rotation_matrix(rotvec_deg: np.ndarray) -> np.ndarray:
    return Rotation.from_rotvec(np.radians(rotvec_deg)).as_matrix()


def convert_to_time_s(stamp_ns: int) -> float:
    """Return the seconds since the start of the simulation."""
    return (stamp_ns - EPOCH_NS) / NANOSECONDS_PER_SECOND


def _convert_to_stamp_ns(time_s: float) -> int:
    return EPOCH_NS + round(time_s * NANOSECONDS_PER_SECOND)
