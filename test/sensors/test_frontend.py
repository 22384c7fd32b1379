"""Faulty and healthy sensors, from their readings to the fused frame's status."""

import io
from dataclasses import replace
from itertools import islice

import av
import cv2
import numpy as np
import pytest

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.calibration.rig import Rig
from efvs_fusion.config import CalibrationConfig
from efvs_fusion.conversions.readers import read_fusion_status, read_imu
from efvs_fusion.faults import FaultCode, Level
from efvs_fusion.fusion.status import assess_pair
from efvs_fusion.geometry.alignment import Alignment, AlignmentState
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.io.rosbag.writer import message_builder
from efvs_fusion.sensors.frontend import SensorFrontend
from efvs_fusion.sensors.synchronizer import FrameSynchronizer
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuFault, ImuSample, Reading, StreamState

RATE_HZ = 20
FRAME_COUNT = 50
FAULT_INDEX = 20
DEADLINE_INDEX = FAULT_INDEX + RATE_HZ
MAX_AGE_NS = NANOSECONDS_PER_SECOND // 6
START_NS = 1_700_000_000 * NANOSECONDS_PER_SECOND
SIZE = (320, 240)
GRAVITY = np.array([0, 0, 9.81])


def make_texture(seed, blur_px):
    noise = np.random.default_rng(seed).normal(size=(240, 520))
    return cv2.normalize(cv2.GaussianBlur(noise, (0, 0), blur_px), None, 30, 220, cv2.NORM_MINMAX)


SCENE = make_texture(0, 4)
STILL = [SCENE[:, :320]] * FRAME_COUNT
PANNING = [SCENE[:, 3 * index : 3 * index + 320] for index in range(FRAME_COUNT)]


def add_noise(images, std=2, dtype=np.uint8):
    rng = np.random.default_rng(1)
    return [np.clip(rng.normal(image, std), 0, np.iinfo(dtype).max).astype(dtype) for image in images]


def make_uniform_images(value):
    return [np.full(SIZE[::-1], value)] * FRAME_COUNT


def freeze_images(images):
    return [images[min(index, FAULT_INDEX)].copy() for index in range(FRAME_COUNT)]


def transcode_h264(images, **options):
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="h264") as container:
        stream = container.add_stream(
            "libx264", RATE_HZ, {"preset": "veryfast", **options}, width=320, height=240
        )
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="gray")))
        container.mux(stream.encode())
    buffer.seek(0)
    with av.open(buffer) as container:
        return [frame.to_ndarray(format="gray") for frame in container.decode(video=0)]


def make_imu_samples(rate_rad_s=0.0, noise_std=1e-3):
    rng = np.random.default_rng(2)
    period_ns = NANOSECONDS_PER_SECOND // RATE_HZ // 5
    return [
        ImuSample(
            START_NS + index * period_ns,
            rng.normal([0, 0, rate_rad_s], noise_std),
            rng.normal(GRAVITY, noise_std),
        )
        for index in range(5 * FRAME_COUNT)
    ]


def list_readings(visible=None, thermal=None, imu_samples=(), delay_s=0):
    """A camera's default is a live one on a still scene. `delay_s` postpones the frames' arrival."""
    period_ns = NANOSECONDS_PER_SECOND // RATE_HZ
    readings = [
        Reading(START_NS + index * period_ns // 5, "imu", sample) for index, sample in enumerate(imu_samples)
    ]
    for camera, images in ("thermal", thermal), ("visible", visible):
        for index, image in enumerate(images or add_noise(STILL)):
            stamp_ns = START_NS + index * period_ns
            readings.append(
                Reading(stamp_ns + round(delay_s * NANOSECONDS_PER_SECOND), camera, Frame(stamp_ns, image))
            )
    return sorted(readings, key=lambda reading: reading.arrival_ns)


@pytest.fixture
def frontend(tmp_path):
    Rig(version=1, rotation_camera_imu=np.eye(3).tolist()).save(tmp_path / "rig.yaml")
    calibrator = Calibrator(CalibrationConfig(rig=str(tmp_path / "rig.yaml"), self_calibrate=False))
    return SensorFrontend(calibrator, FrameSynchronizer(MAX_AGE_NS))


def form_pairs(frontend, readings):
    return [pair for reading in readings for pair in frontend.add_reading(reading)]


def assess_readings(frontend, readings):
    """Return each pair's status as a subscriber reads it, with registration tracking throughout."""
    statuses = []
    for pair in form_pairs(frontend, readings):
        stamp_ns = (pair.visible or pair.thermal).stamp_ns
        status = assess_pair(
            pair, Alignment(np.eye(3), (SIZE, SIZE), AlignmentState.TRACKING, stamp_ns), MAX_AGE_NS
        )
        statuses.append(
            read_fusion_status(message_builder.make_fusion_status(message_builder.make_header(0), status))
        )
    return statuses


def assert_only_thermal_freezes(statuses):
    assert {status.thermal for status in statuses[:FAULT_INDEX]} == {StreamState.SHOWN}
    assert {status.thermal for status in statuses[DEADLINE_INDEX:]} == {StreamState.FROZEN}
    assert all(status.visible.is_usable for status in statuses)


@pytest.mark.parametrize("overlay", ["counter", "clock"])
def test_frozen_camera_with_an_overlay_is_frozen(frontend, overlay):
    images = freeze_images(add_noise(STILL))
    for index, image in enumerate(images):
        if overlay == "counter":
            image[120, 160] = 5 * index
        else:
            cv2.putText(image, f"12:00:{index:02}", (4, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)
    assert_only_thermal_freezes(assess_readings(frontend, list_readings(thermal=images)))


@pytest.mark.parametrize("options", [{"crf": "23"}, {"crf": "23", "g": "10"}, {"b": "500k", "g": "20"}])
def test_frozen_camera_is_frozen_through_h264(frontend, options):
    images = transcode_h264(freeze_images(add_noise(PANNING)), **options)
    fog = add_noise(make_uniform_images(180))
    assert_only_thermal_freezes(assess_readings(frontend, list_readings(fog, images)))


def test_frozen_camera_with_fresh_noise_is_frozen_if_the_other_camera_moves(frontend):
    readings = list_readings(add_noise(PANNING), add_noise(freeze_images(PANNING)))
    assert_only_thermal_freezes(assess_readings(frontend, readings))


def test_frozen_camera_with_fresh_noise_is_frozen_if_the_gyro_turns(frontend):
    fog = add_noise(make_uniform_images(180))
    readings = list_readings(fog, add_noise(freeze_images(PANNING)), make_imu_samples(0.2))
    assert_only_thermal_freezes(assess_readings(frontend, readings))


def test_still_scene_is_live_despite_compression_and_gyro_bias(frontend):
    jpeg_images = [
        cv2.imdecode(cv2.imencode(".jpg", image)[1], cv2.IMREAD_GRAYSCALE) for image in add_noise(STILL)
    ]
    readings = list_readings(jpeg_images, transcode_h264(add_noise(STILL), b="500k"), make_imu_samples(0.08))
    assert not any(status.list_faults() for status in assess_readings(frontend, readings))


@pytest.mark.parametrize("name", ["0111_1716", "0113_1714", "0117_1620"])
def test_real_fixed_cameras_are_live(frontend, data, name):
    images = {}
    for camera in ("visible", "thermal"):
        with av.open(data / "video" / name / f"{camera}.mp4") as container:
            images[camera] = [
                frame.to_ndarray(format="gray") for frame in islice(container.decode(video=0), 150)
            ]
    statuses = assess_readings(frontend, list_readings(**images))
    assert {(status.visible, status.thermal) for status in statuses} == {
        (StreamState.SHOWN, StreamState.SHOWN)
    }


def test_drifting_smoke_is_not_motion_of_the_rig(frontend):
    smoke = make_texture(3, 12)
    images = [0.3 * STILL[0] + 0.7 * smoke[:, 3 * index : 3 * index + 320] for index in range(FRAME_COUNT)]
    assert not any(
        status.list_faults() for status in assess_readings(frontend, list_readings(add_noise(images)))
    )


@pytest.mark.parametrize(
    ("camera", "value", "noise_std", "dtype", "level", "code"),
    [
        ("visible", 0, 0, np.uint8, Level.WARN, FaultCode.VISIBLE_BLANK),
        ("visible", 8, 4, np.uint8, Level.WARN, FaultCode.VISIBLE_BLANK),
        ("visible", 180, 2, np.uint8, Level.WARN, FaultCode.VISIBLE_BLANK),
        ("visible", 255, 0, np.uint8, Level.WARN, FaultCode.VISIBLE_SATURATED),
        ("thermal", 7000, 5, np.uint16, Level.ERROR, FaultCode.THERMAL_BLANK),
        ("thermal", 16383, 0, np.uint16, Level.ERROR, FaultCode.THERMAL_SATURATED),
    ],
)
def test_camera_without_contrast_is_named_and_still_fused(
    frontend, camera, value, noise_std, dtype, level, code
):
    images = dict.fromkeys(("visible", "thermal"), add_noise(PANNING))
    fixed_pattern = np.random.default_rng(4).normal(0, noise_std, SIZE[::-1])
    images[camera] = add_noise(make_uniform_images(value + fixed_pattern), noise_std, dtype)
    for status in assess_readings(frontend, list_readings(**images, imu_samples=make_imu_samples(0.2))):
        faults = replace(status, alignment=AlignmentState.HELD).list_faults()
        assert [(fault.level, fault.code) for fault in faults] == [(level, code)]
        assert getattr(status, camera).is_usable


def test_blank_view_with_one_small_person_is_shown(frontend):
    scene = np.full(SIZE[::-1], 7000)
    scene[100:106, 200:203] += 60
    images = add_noise([scene] * FRAME_COUNT, 4, np.uint16)
    statuses = assess_readings(frontend, list_readings(add_noise(PANNING), images))
    assert {status.thermal for status in statuses} == {StreamState.SHOWN}


@pytest.mark.parametrize(("delay_s", "is_late"), [(0.3, False), (3, True), (37, False), (86400, False)])
def test_only_a_plausible_delay_is_late(frontend, delay_s, is_late):
    statuses = assess_readings(frontend, list_readings(imu_samples=make_imu_samples(), delay_s=delay_s))
    assert {(status.late, status.imu_fault) for status in statuses} == {(is_late, None)}


def test_alignment_is_held_while_thermal_is_lost(frontend):
    status = assess_readings(frontend, list_readings(thermal=add_noise(STILL[:FAULT_INDEX])))[-1]
    assert (status.thermal, status.alignment) == (StreamState.LOST, AlignmentState.HELD)


@pytest.mark.parametrize(
    ("make_faulty_sample", "expected"),
    [
        (
            lambda sample, first: replace(sample, stamp_ns=sample.stamp_ns + NANOSECONDS_PER_SECOND),
            ImuFault.CLOCK_GAP,
        ),
        (lambda sample, first: replace(first, stamp_ns=sample.stamp_ns), ImuFault.FROZEN),
        (lambda sample, first: first, ImuFault.FROZEN),
    ],
)
def test_faulty_imu_is_named_and_unused_offline_and_in_the_next_node(frontend, make_faulty_sample, expected):
    samples = make_imu_samples(0.01)
    start = 5 * FAULT_INDEX
    samples[start:] = [make_faulty_sample(sample, samples[start]) for sample in samples[start:]]
    next_frontend = SensorFrontend(
        Calibrator(CalibrationConfig(self_calibrate=False)), FrameSynchronizer(MAX_AGE_NS)
    )
    pairs, next_pairs = [], []
    fog = add_noise(make_uniform_images(128))  # So that only the gyro measures the motion.
    camera_info = Reading(START_NS, "visible_info", Camera.from_field_of_view(SIZE, 50))
    for reading in [camera_info, *list_readings(visible=fog, imu_samples=samples)]:
        pairs += frontend.add_reading(reading)
        if reading.sensor == "imu":
            reading = reading._replace(value=read_imu(message_builder.make_imu(frontend.latest_attitude)))
        next_pairs += next_frontend.add_reading(reading)

    assert pairs[FAULT_INDEX - 1].motion.velocity.any()
    for pair in pairs[FAULT_INDEX + 7 :] + next_pairs[FAULT_INDEX + 7 :]:
        assert (pair.imu_fault, pair.attitude, pair.motion.velocity.any()) == (expected, None, False)


@pytest.mark.parametrize("gyro", [(0, 0, 0), (0, 0, 0.05), (0.002, -0.001, 0.003)])
def test_noise_free_imu_is_not_frozen(frontend, gyro):
    samples = [replace(sample, gyro=np.array(gyro, float)) for sample in make_imu_samples(noise_std=0)]
    assert not any(pair.imu_fault for pair in form_pairs(frontend, list_readings(imu_samples=samples)))
