import numpy as np
import pytest
from support.geolocation import IMAGE, compute_offset, make_box, make_pose

from efvs_fusion.calibration.calibrator import Calibrator
from efvs_fusion.config import CalibrationConfig
from efvs_fusion.conversions.stage_outputs import list_detection_outputs
from efvs_fusion.detection.boxes import Detection
from efvs_fusion.geolocation.camera_pose import NoPositionReason, find_camera_pose
from efvs_fusion.geolocation.geojson import make_feature
from efvs_fusion.geolocation.object_map import ObjectMap
from efvs_fusion.io.rosbag.writer import message_builder
from efvs_fusion.sensors.frontend import SensorFrontend
from efvs_fusion.sensors.synchronizer import ThermalOnlySynchronizer
from efvs_fusion.sensors.types import Frame
from efvs_fusion.simulation.bag_export import make_ground_truth_rig
from efvs_fusion.simulation.simulator import ApproachSimulator, Scenario, convert_to_time_s


def add_frame(object_map, time_s, offsets_by_id, camera_north_m=0, pose=None):
    detections = [
        Detection("person", 0.8, make_box(*offset_m, camera_north_m), track_id)
        for track_id, offset_m in offsets_by_id.items()
    ]
    frame = Frame(round(1e9 * (100 + time_s)), IMAGE)
    return object_map.add_detections(frame, detections, pose or make_pose(camera_north_m))


def list_track_ids(object_map):
    return [tracked.track_ids for tracked in object_map.list_objects()]


def test_feature_has_longitude_first_and_spans_the_track():
    object_map = ObjectMap()
    add_frame(object_map, 0, {"1": (0, 40)})
    (feature,) = add_frame(object_map, 0.5, {"1": (0, 40)}).feature_collection["features"]
    assert feature["geometry"] == {"type": "Point", "coordinates": pytest.approx([7, 45.00036], abs=1e-6)}
    expected = {"id": "1", "label": "person", "score": 0.8, "first_stamp": 100, "last_stamp": 100.5}
    assert feature["properties"].items() >= expected.items()


def test_detection_message_has_the_position_in_the_optical_frame():
    update = add_frame(ObjectMap(), 0, {"1": (3, 40)})
    detections = [Detection("person", 0.8, (0, 0, 1, 1), track_id) for track_id in "12"]
    message = list_detection_outputs(message_builder, 1, "", detections, [], update)["detections"]()
    located, unknown = (detection.results[0].pose for detection in message.detections)
    point = located.pose.position
    assert (point.x, point.y, point.z) == pytest.approx((3, 0, 40 * 2**0.5), abs=0.01)
    assert located.covariance[0] > 0 > unknown.covariance[0]


def test_object_without_a_pose_has_null_geometry_and_the_reason():
    object_map = ObjectMap()
    update = add_frame(object_map, 0, {"1": (0, 40)}, pose=NoPositionReason.NO_GNSS)
    feature = make_feature(*object_map.list_objects())
    assert not update.relative_positions
    assert feature["geometry"] is feature["properties"]["uncertainty_m"] is None
    assert feature["properties"]["no_position_reason"] == "no GNSS fix"


def test_track_reduces_the_noise_of_single_frames():
    noise_m = np.random.default_rng(0).normal(0, 0.5, (40, 2))
    object_map = ObjectMap()
    for index, offset_m in enumerate(np.add((5, 40), noise_m)):
        add_frame(object_map, index / 6, {"1": offset_m})
    assert compute_offset(object_map.list_objects()[0].position.point) == pytest.approx([5, 40], abs=0.15)


def test_position_follows_a_person_who_walks_and_then_stops():
    object_map = ObjectMap()
    for time_s in np.arange(0, 12, 1 / 6):
        east_m = 1.5 * min(time_s, 6)
        add_frame(object_map, time_s, {"1": (east_m, 40)})
        position = object_map.list_objects()[0].position
        assert compute_offset(position.point) == pytest.approx([east_m, 40], abs=0.5)


def test_new_track_at_a_known_position_continues_the_object_until_both_are_in_view():
    object_map = ObjectMap()
    add_frame(object_map, 0, {"1": (0, 40)})
    add_frame(object_map, 1, {"2": (0.5, 40), "3": (1, 40), "4": (9, 40)})
    assert list_track_ids(object_map) == [["1", "2"], ["3"], ["4"]]
    add_frame(object_map, 1.2, {"2": (0.5, 40), "1": (0, 40), "3": (1, 40)})
    assert sorted(list_track_ids(object_map)) == [["1"], ["2"], ["3"], ["4"]]


@pytest.mark.parametrize(
    ("heading_error_deg", "has_position"), [(0, True), (4, True), (40, False), (180, False)]
)
def test_heading_that_contradicts_the_gnss_track_withdraws_the_positions(heading_error_deg, has_position):
    object_map = ObjectMap()
    for index in range(15):
        offsets_by_id = {"1": (3, 50)} | ({"2": (-5, 40)} if index < 2 else {})
        add_frame(
            object_map, index / 6, offsets_by_id, 1.5 * index, make_pose(1.5 * index, heading_error_deg)
        )
    expected_reason = None if has_position else NoPositionReason.WRONG_HEADING
    for tracked in object_map.list_objects():
        assert (bool(tracked.position), tracked.no_position_reason) == (has_position, expected_reason)


def test_uncertainty_covers_a_heading_error_too_small_to_reject():
    object_map = ObjectMap()
    for index in range(25):
        offsets_by_id = {"1": (3, 55)} | ({"2": (-5, 70)} if index > 15 else {})
        add_frame(object_map, index / 6, offsets_by_id, 1.5 * index, make_pose(1.5 * index, heading_deg=12))
    for tracked, expected_m in zip(object_map.list_objects(), [(3, 55), (-5, 70)], strict=True):
        error_m = np.linalg.norm(compute_offset(tracked.position.point) - expected_m)
        assert 3 < error_m < tracked.position.uncertainty_m


@pytest.mark.parametrize(("time_s", "expected"), [(0, [["2"]]), (10, [["1"], ["2"]])])
def test_only_a_jump_back_to_the_start_clears_the_objects(time_s, expected):
    object_map = ObjectMap()
    add_frame(object_map, 0, {"1": (0, 40)})
    add_frame(object_map, 30, {})
    add_frame(object_map, time_s, {"2": (9, 40)})
    assert list_track_ids(object_map) == expected


def test_true_boxes_of_a_simulated_search_are_located_within_2_percent_of_range(monkeypatch):
    simulator = ApproachSimulator(Scenario(duration_s=20, visible_hz=6, thermal_hz=0.01, flight="search"))
    monkeypatch.setattr(simulator, "render_visible", lambda _: np.zeros((576, 720, 3), np.uint8))
    calibrator = Calibrator(CalibrationConfig(), make_ground_truth_rig(simulator))
    frontend = SensorFrontend(calibrator, ThermalOnlySynchronizer())
    object_map = ObjectMap()
    locations = {}
    pairs = (pair for reading in simulator.generate_recording() for pair in frontend.add_reading(reading))
    for pair in filter(lambda pair: pair.visible, pairs):
        truth = simulator.compute_ground_truth(convert_to_time_s(pair.visible.stamp_ns))
        in_view = {str(location.actor_index): location for location in truth.locations}
        detections = [
            Detection(label, 1, box, key) for (label, box), key in zip(truth.objects, in_view, strict=True)
        ]
        pose = find_camera_pose(pair.visible, simulator.visible_camera, pair.attitude, pair.navigation, None)
        object_map.add_detections(pair.visible, detections, pose)
        locations |= in_view

    assert len(object_map.list_objects()) == len(locations) >= 8
    for tracked in object_map.list_objects():
        (error_m,) = tracked.position.point.compute_distances([locations[tracked.id].point])
        assert error_m < min(0.02 * locations[tracked.id].range_m, tracked.position.uncertainty_m)


def test_least_recently_seen_object_is_discarded_at_the_limit():
    object_map = ObjectMap(max_object_count=2)
    add_frame(object_map, 0, {"1": (0, 40), "2": (10, 40)})
    add_frame(object_map, 1, {"1": (0, 40), "3": (-10, 40)})
    assert list_track_ids(object_map) == [["1"], ["3"]]
