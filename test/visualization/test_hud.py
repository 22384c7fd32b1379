from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import geolocation
from support.horizon import CAMERAS, PINHOLE_CAMERA, PLUMB_BOB_CAMERA, make_attitude, project_elevation_circle

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.config import CalibrationConfig
from efvs_fusion.detection.boxes import Detection
from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.fusion.leveling import level_image
from efvs_fusion.fusion.status import FusionStatus, StreamState
from efvs_fusion.geometry.alignment import AlignmentState
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.sensors.imu_buffer import ImuBuffer
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuFault
from efvs_fusion.simulation.bag_export import make_ground_truth_rig
from efvs_fusion.simulation.simulator import EPOCH_NS, ApproachSimulator, Scenario
from efvs_fusion.visualization.drawing import AMBER, GREEN, RED, draw_clock
from efvs_fusion.visualization.hud import HudRenderer, render_failure_screen

HEALTHY_STATUS = FusionStatus(StreamState.SHOWN, StreamState.SHOWN, AlignmentState.TRACKING)
BLANK_FRAME = Frame(0, np.zeros((576, 720, 3), np.uint8))
CLOCK_TOP_ROW = 535
COLUMNS_WITHOUT_RUNGS = (2, 40, 80, 640, 680, 717)


@pytest.fixture(scope="module")
def simulator():
    return ApproachSimulator(Scenario(duration_s=40))


def measure_horizon_error_px(image, expected_points):
    """Return the largest vertical distance from the drawn horizon's centroid to the (N, 2) points."""
    errors_px = []
    for x in COLUMNS_WITHOUT_RUNGS:
        weights = image[:CLOCK_TOP_ROW, x, 0].astype(float) ** 2
        drawn_y = weights @ np.arange(CLOCK_TOP_ROW) / weights.sum()
        expected_y = expected_points[abs(expected_points[:, 0] - x).argmin(), 1]
        errors_px.append(drawn_y - expected_y)
    return np.abs(errors_px).max()


def has_only_clock(image):
    expected = np.zeros_like(image)
    draw_clock(expected, 0)
    return np.array_equal(image, expected)


def estimate_attitudes(simulator, rig_path, has_imu_orientation):
    """Yield the time in seconds and the pipeline's attitude once per second, with the ground-truth rig."""
    make_ground_truth_rig(simulator).save(rig_path)
    calibrator = Calibrator(CalibrationConfig(rig=str(rig_path)))
    imu_buffer = ImuBuffer()
    for index, time_s in enumerate(np.arange(0, 40, 0.04)):
        sample = simulator.sample_imu(time_s)
        if not has_imu_orientation:
            sample = replace(sample, world_from_sensor=None)
        if attitude := calibrator.add_imu_sample(sample):
            imu_buffer.add_sample(attitude)
        if index % 25 == 24:
            frame_time_s = time_s + 0.03
            stamp_ns = EPOCH_NS + round(frame_time_s * NANOSECONDS_PER_SECOND)
            yield frame_time_s, imu_buffer.predict_attitude(stamp_ns)


def measure_flight_horizon_errors_px(simulator, timed_attitudes):
    camera = simulator.visible_camera
    for time_s, attitude in timed_attitudes:
        image = HudRenderer().render_frame(BLANK_FRAME, HEALTHY_STATUS, camera, attitude)
        world_from_camera = simulator.compute_ground_truth(time_s).world_from_camera
        yield measure_horizon_error_px(image, project_elevation_circle(camera, world_from_camera))


def compute_color_fraction(image, color):
    return (image == color).all(axis=2).mean()


def test_horizon_is_within_2_px_with_imu_orientation(simulator, tmp_path):
    attitudes = estimate_attitudes(simulator, tmp_path / "rig.yaml", has_imu_orientation=True)
    assert max(measure_flight_horizon_errors_px(simulator, attitudes)) < 2


def test_horizon_converges_to_half_a_degree_without_imu_orientation(simulator, tmp_path):
    attitudes = estimate_attitudes(simulator, tmp_path / "rig.yaml", has_imu_orientation=False)
    converged_attitudes = [(time_s, attitude) for time_s, attitude in attitudes if time_s > 25]
    max_error_px = PINHOLE_CAMERA.matrix[1, 1] * np.radians(0.5)
    assert max(measure_flight_horizon_errors_px(simulator, converged_attitudes)) < max_error_px


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize(("pitch_down_deg", "roll_deg"), [(0, 0), (9, -12), (-8, 7)])
def test_horizon_follows_distortion(camera, pitch_down_deg, roll_deg):
    attitude = make_attitude(pitch_down_deg, roll_deg)
    image = HudRenderer().render_frame(BLANK_FRAME, HEALTHY_STATUS, camera, attitude)
    assert measure_horizon_error_px(image, project_elevation_circle(camera, attitude.world_from_sensor)) < 1


def test_drawn_horizon_matches_horizon_in_leveled_image():
    attitude = make_attitude(6, 10)
    bearings = PLUMB_BOB_CAMERA.compute_bearings(np.indices((720, 576)).reshape(2, -1).T.astype(float))
    is_sky = (bearings @ attitude.world_from_sensor[2] > 0).reshape(720, 576).T
    sky_image = np.zeros((576, 720, 3), np.uint8)
    sky_image[is_sky] = 255
    leveled_image, leveled_camera = level_image(sky_image, PLUMB_BOB_CAMERA, attitude.world_from_sensor)
    horizon_y = np.flatnonzero(leveled_image[:, 360, 0] > 127).max() + 0.5

    status = replace(HEALTHY_STATUS, levelled=True)
    image = HudRenderer().render_frame(BLANK_FRAME, status, leveled_camera, attitude)

    assert measure_horizon_error_px(image, np.array([[0, horizon_y]])) < 1.5


@pytest.mark.parametrize(
    ("camera", "attitude"),
    [
        (None, make_attitude()),
        (Camera.from_field_of_view((640, 480), 36), make_attitude()),
        (replace(PINHOLE_CAMERA, distortion_model="unknown_model", distortion=(0.1,)), make_attitude()),
        (PINHOLE_CAMERA, None),
        (PINHOLE_CAMERA, replace(make_attitude(), axes_assumed=True)),
        (PINHOLE_CAMERA, replace(make_attitude(), world_from_sensor=None)),
    ],
)
def test_horizon_is_omitted_without_valid_intrinsics_and_attitude(camera, attitude):
    assert has_only_clock(HudRenderer().render_frame(BLANK_FRAME, HEALTHY_STATUS, camera, attitude))


def test_stale_attitude_removes_horizon_and_adds_note():
    renderer = HudRenderer()
    imu_buffer = ImuBuffer()
    imu_buffer.add_sample(make_attitude())

    def render_above_notes(stamp_ns):
        frame = replace(BLANK_FRAME, stamp_ns=stamp_ns)
        attitude = imu_buffer.predict_attitude(stamp_ns)
        return renderer.render_frame(frame, HEALTHY_STATUS, PINHOLE_CAMERA, attitude)[:500]

    assert render_above_notes(0).any()
    assert not render_above_notes(NANOSECONDS_PER_SECOND // 5).any()
    assert renderer.faults == [Fault(Level.OK, FaultCode.NO_HORIZON, "no horizon")]


@pytest.mark.parametrize("shape", [(120, 160, 3), (576, 720, 3), (1080, 1920, 3)])
def test_errors_cover_more_pixels_than_warnings(shape):
    frame = Frame(0, np.zeros(shape, np.uint8))

    def render_status(status):
        return HudRenderer().render_frame(frame, status, None, None)

    warning_image = render_status(replace(HEALTHY_STATUS, alignment=AlignmentState.HELD))
    warning_fraction = compute_color_fraction(warning_image, AMBER)
    assert warning_fraction > 0.02
    for status in (
        replace(HEALTHY_STATUS, thermal=StreamState.LOST),
        replace(HEALTHY_STATUS, visible=StreamState.FROZEN),
        None,
    ):
        assert compute_color_fraction(render_status(status), RED) > 2 * warning_fraction
    assert compute_color_fraction(render_failure_screen(frame.size, 0), RED) > 2 * warning_fraction
    assert has_only_clock(render_status(HEALTHY_STATUS))
    assert not frame.image.any()


def test_clock_advances_every_100_ms_on_frames_and_on_the_failure_screen():
    def render_frame(stamp_ns, **options):
        frame = replace(BLANK_FRAME, stamp_ns=stamp_ns)
        return HudRenderer().render_frame(frame, HEALTHY_STATUS, None, None, **options).tobytes()

    times_ns = range(0, 2 * NANOSECONDS_PER_SECOND, NANOSECONDS_PER_SECOND // 10)
    assert len({render_frame(time_ns) for time_ns in times_ns}) == 20
    assert len({render_failure_screen(None, time_ns).tobytes() for time_ns in times_ns}) == 20
    assert render_frame(0, clock_ns=times_ns[7]) == render_frame(times_ns[7])


def test_box_follows_object_and_shows_track_id():
    noise = np.random.default_rng(0).integers(0, 200, (576, 720, 3), np.uint8)
    texture = cv2.normalize(cv2.GaussianBlur(noise, (0, 0), 2), None, 0, 200, cv2.NORM_MINMAX)

    def render_shifted_frame(track_id):
        renderer = HudRenderer()
        detections = [Detection("car", 0.9, (300, 300, 360, 340), track_id)]
        renderer.render_frame(Frame(0, texture), HEALTHY_STATUS, None, None, (0, detections))
        return renderer.render_frame(Frame(1, np.roll(texture, 6, axis=1)), HEALTHY_STATUS, None, None)

    image = render_shifted_frame("7")
    assert np.flatnonzero((image[335] == GREEN).all(axis=1)).tolist() == [304, 368]
    assert (image != render_shifted_frame("8")).any()


def test_ladder_does_not_cover_an_object():
    detections = 0, [Detection("car", 0.9, (20, 250, 700, 330), "1")]
    arguments = BLANK_FRAME, HEALTHY_STATUS, PINHOLE_CAMERA, make_attitude()
    assert HudRenderer().render_frame(*arguments)[250:330, 20:700].any()
    assert not HudRenderer().render_frame(*arguments, detections)[250:330, 20:700].any()


def test_camera_that_looks_down_has_no_ladder_and_no_note():
    renderer = HudRenderer()
    renderer.render_frame(BLANK_FRAME, HEALTHY_STATUS, PINHOLE_CAMERA, make_attitude())
    image = renderer.render_frame(
        BLANK_FRAME, HEALTHY_STATUS, PINHOLE_CAMERA, geolocation.make_attitude(0, 45)
    )
    assert not image[:500].any()
    assert not renderer.faults


def test_imu_fault_removes_the_horizon_and_is_named():
    renderer = HudRenderer()
    status = replace(HEALTHY_STATUS, imu_fault=ImuFault.CLOCK_GAP)
    image = renderer.render_frame(BLANK_FRAME, status, PINHOLE_CAMERA, make_attitude())
    assert not image[100:500, 20:700].any()
    assert [fault.code for fault in renderer.faults] == [FaultCode.IMU_CLOCK_GAP]
