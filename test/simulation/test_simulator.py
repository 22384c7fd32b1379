"""The simulated sensors agree with the ground truth, and with the sample bag."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from efvs_fusion.errors import InputError
from efvs_fusion.io.factory import open_recording
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND
from efvs_fusion.simulation.simulator import EPOCH_NS, ApproachSimulator, Scenario
from efvs_fusion.utils.files import find_sample_bag

SAMPLE_SCENARIO = Scenario(duration_s=4)
YAWING_SCENARIO = Scenario(seed=1, duration_s=1, thermal_hz=9, thermal_time_offset_s=-0.02, yaw_rate_dps=20)
YAWING_CLOCK_OFFSETS_S = {"visible": 0, "thermal": -0.02, "imu": 0.015}
IMU_PERIOD_S = 0.01


@pytest.fixture(scope="module")
def simulator():
    return ApproachSimulator(SAMPLE_SCENARIO)


@pytest.fixture(scope="module")
def yawing_simulator():
    return ApproachSimulator(YAWING_SCENARIO)


@pytest.fixture(scope="module")
def yawing_readings(yawing_simulator):
    return list(yawing_simulator.generate_readings())


def get_time_s(reading):
    """Return a reading's stamp in seconds since the start, on its own sensor's clock."""
    return (reading.stamp_ns - EPOCH_NS) / NANOSECONDS_PER_SECOND


def filter_readings(readings, sensor_name):
    return [reading for sensor, reading in readings if sensor == sensor_name]


def read_first_frame(recording, camera_name):
    return next(frame for _, sensor, frame in recording.read_readings() if sensor == camera_name)


def transform_points(homography, points):
    return cv2.perspectiveTransform(np.array([points], float), homography)[0]


def detect_blobs(image, sigma_px, threshold):
    """Return the (N, 2) centers, as x and y, of small bright blobs."""
    response = -ndimage.gaussian_laplace(image.astype(float), sigma_px) * sigma_px**2 - threshold
    labels, blob_count = ndimage.label(response > 0)
    return np.array(ndimage.center_of_mass(response, labels, range(1, blob_count + 1)))[:, ::-1]


def compute_rms_contrast(image, box):
    """Return the RMS difference between a box and the background interpolated from its left and right."""
    x0, y0, x1, y1 = np.round(box).astype(int)
    rows = cv2.GaussianBlur(image.astype(np.float32), (0, 0), 1)[y0:y1]
    background = np.linspace(rows[:, x0 - 3], rows[:, x1 + 2], x1 - x0, axis=1)
    return np.sqrt(np.mean((rows[:, x0:x1] - background) ** 2))


def test_readings_are_ordered_by_true_time_and_stamped_on_sensor_clocks(yawing_simulator, yawing_readings):
    true_times_s = [
        get_time_s(reading) - YAWING_CLOCK_OFFSETS_S.get(sensor, 0) for sensor, reading in yawing_readings
    ]
    assert np.diff(true_times_s).min() > -1e-8

    visible = filter_readings(yawing_readings, "visible")
    thermal = filter_readings(yawing_readings, "thermal")
    imu = filter_readings(yawing_readings, "imu")
    assert (len(visible), len(thermal), len(imu)) == (24, 9, 100)
    assert (visible[0].image.shape, visible[0].image.dtype) == ((576, 720, 3), np.uint8)
    assert (thermal[0].image.shape, thermal[0].image.dtype) == ((256, 320), np.uint16)

    exposure_time_s = get_time_s(thermal[3]) - YAWING_CLOCK_OFFSETS_S["thermal"]
    assert np.array_equal(thermal[3].image, yawing_simulator.render_thermal(exposure_time_s))


def test_gyro_integrates_to_true_rotation(yawing_simulator, yawing_readings):
    samples = filter_readings(yawing_readings, "imu")
    rates = np.array(
        [yawing_simulator.camera_from_imu @ (sample.gyro - yawing_simulator.gyro_bias) for sample in samples]
    )
    world_from_start, world_from_end = (
        yawing_simulator.compute_ground_truth(
            get_time_s(sample) - YAWING_CLOCK_OFFSETS_S["imu"]
        ).world_from_camera
        for sample in (samples[0], samples[-1])
    )
    world_from_camera = Rotation.from_matrix(world_from_start)
    for rotvec in (rates[:-1] + rates[1:]) / 2 * IMU_PERIOD_S:
        world_from_camera *= Rotation.from_rotvec(rotvec)

    total_rotation = Rotation.from_matrix(world_from_start.T @ world_from_end)
    error = world_from_camera.inv() * Rotation.from_matrix(world_from_end)
    assert np.degrees(total_rotation.magnitude()) > 10
    assert np.degrees(error.magnitude()) < 0.03


def test_mean_specific_force_opposes_gravity(yawing_simulator, yawing_readings):
    world_forces = []
    for sample in filter_readings(yawing_readings, "imu")[::10]:
        world_from_camera = yawing_simulator.compute_ground_truth(get_time_s(sample)).world_from_camera
        world_forces.append(world_from_camera @ yawing_simulator.camera_from_imu @ sample.accel)
    assert np.mean(world_forces, axis=0) == pytest.approx([0, 0, 9.81], abs=0.8)


def test_optical_flow_matches_true_rotation():
    simulator = ApproachSimulator(replace(SAMPLE_SCENARIO, visibility_m=1e5, daylight=1, sway=2))
    # The tree line is so distant that the aircraft's translation moves it by less than a pixel.
    tree_line_directions = np.array([(1, y, 0.006) for y in np.linspace(-0.12, 0.12, 9)])

    def project_tree_line(time_s):
        world_from_camera = simulator.compute_ground_truth(time_s).world_from_camera
        homogeneous = tree_line_directions @ world_from_camera @ simulator.visible_camera.matrix.T
        return cv2.convertPointsFromHomogeneous(homogeneous).astype(np.float32)

    times_s = (3.0, 3.2)
    first_image, second_image = (simulator.render_visible(time_s)[..., 1] for time_s in times_s)
    start_px, expected_px = (project_tree_line(time_s) for time_s in times_s)
    tracked_px = cv2.calcOpticalFlowPyrLK(first_image, second_image, start_px, None, winSize=(31, 31))[0]
    assert np.linalg.norm(expected_px - start_px, axis=2).mean() > 5
    assert np.median(np.linalg.norm(tracked_px - expected_px, axis=2)) < 1


@pytest.mark.parametrize("time_s", [0, 0.1])
def test_true_homography_maps_thermal_lights_to_visible_lights(simulator, time_s):
    visible_px = detect_blobs(simulator.render_visible(time_s)[..., 1], sigma_px=2.5, threshold=15)
    thermal_px = detect_blobs(simulator.render_thermal(time_s), sigma_px=1.2, threshold=30)
    mapped_px = transform_points(simulator.compute_ground_truth(time_s).homography, thermal_px)
    foreground_px = mapped_px[(mapped_px[:, 1] > 380) & (mapped_px[:, 1] < 570)]
    errors_px = np.array([min(visible_px - point, key=np.linalg.norm) for point in foreground_px])
    assert len(errors_px) >= 5
    assert abs(np.median(errors_px, axis=0)).max() < 0.15


def test_mount_flexes_and_thermal_view_covers_visible_image(simulator):
    homographies = [simulator.compute_ground_truth(time_s).homography for time_s in range(10)]
    centers_px = np.array([transform_points(homography, [(160, 128)])[0] for homography in homographies])
    assert 2 < np.linalg.norm(centers_px[:, None] - centers_px, axis=2).max() < 4
    corners_px = transform_points(np.linalg.inv(homographies[0]), [(0, 0), (719, 0), (719, 575), (0, 575)])
    assert ((corners_px > 0) & (corners_px < (319, 255))).all()


@pytest.mark.parametrize(("time_s", "min_height_px"), [(0, 10), (2, 15), (4, 30)])
def test_vehicle_and_people_have_contrast_only_in_thermal(simulator, time_s, min_height_px):
    truth = simulator.compute_ground_truth(time_s)
    visible = cv2.cvtColor(simulator.render_visible(time_s), cv2.COLOR_BGR2GRAY)
    thermal = cv2.warpPerspective(simulator.render_thermal(time_s), truth.homography, (720, 576))
    assert [label for label, _ in truth.objects] == ["car"] + ["person"] * 4
    for _, box in truth.objects:
        assert box[3] - box[1] > min_height_px
        assert compute_rms_contrast(thermal, box) > 60  # 30 times the sensor noise.
        assert compute_rms_contrast(visible, box) < 3


def test_output_is_determined_by_seed(simulator, yawing_simulator):
    second_simulator = ApproachSimulator(SAMPLE_SCENARIO)
    assert np.array_equal(second_simulator.render_visible(1.5), simulator.render_visible(1.5))
    assert np.array_equal(second_simulator.render_thermal(1.5), simulator.render_thermal(1.5))
    assert not np.allclose(yawing_simulator.gyro_bias, simulator.gyro_bias)


@pytest.mark.parametrize("field", ["seed", "duration_s", "visibility_m", "daylight", "thermal_hz"])
def test_invalid_scenario_raises_error_with_field_name(field):
    with pytest.raises(InputError, match=field):
        Scenario(**{field: -1})


def test_sample_bag_is_under_10_mb_and_matches_sample_scenario(simulator):
    assert sum(path.stat().st_size for path in find_sample_bag().iterdir()) <= 10_000_000
    recording = open_recording(find_sample_bag(), {})
    assert recording.frame_count == 96

    visible = read_first_frame(recording, "visible")
    assert cv2.PSNR(visible.image, simulator.render_visible(get_time_s(visible))) > 35
    thermal = read_first_frame(recording, "thermal")
    expected_thermal = simulator.render_thermal(get_time_s(thermal) - SAMPLE_SCENARIO.thermal_time_offset_s)
    assert cv2.absdiff(thermal.image, expected_thermal).mean() < 0.1
