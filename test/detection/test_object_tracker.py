import cv2
import numpy as np
import pytest

from efvs_fusion.detection.boxes import Detection
from efvs_fusion.detection.object_tracker import ObjectTracker
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame
from efvs_fusion.simulation.canvas import generate_fractal_noise

MIN_SCORE = 0.5
BLANK = np.zeros((100, 200, 3), np.uint8)


def make_frame(time_s, image=BLANK):
    return Frame(round(time_s * NANOSECONDS_PER_SECOND), image)


def track_scores(scores, interval_s=0.2):
    """Return the ID reported in each frame, or "-", for a static object. A score of 0 is a miss."""
    tracker = ObjectTracker()
    reported_ids = ""
    for index, score in enumerate(scores):
        detections = [Detection("person", score, (10, 10, 30, 30))] if score else []
        objects = tracker.update_tracks(make_frame(index * interval_s), detections, MIN_SCORE)
        assert all(detection.score >= MIN_SCORE for detection in objects)
        reported_ids += objects[0].id if objects else "-"
    return reported_ids


@pytest.mark.parametrize(
    ("scores", "expected_ids"),
    [
        ([0, 0.99, 0, 0, 0.99, 0], "------"),  # Single-frame false alarms.
        ([0.4] * 5, "-----"),
        ([0.6, 0.3, 0.6, 0.3, 0.3], "--111"),
        ([0.9, 0.9, 0, 0, 0, 0, 0.9], "-11---1"),
        ([0.9, 0.9, *[0] * 11, 0.9, 0.9], "-11-----------2"),
        ([0.6, 0.3, 0.3, 0.3], "--11"),
        ([0.99, 0.3, 0, 0], "----"),
        ([0.9, 0.9, *[0.3] * 32], "-" + "1" * 31 + "--"),
    ],
)
def test_objects_are_confirmed_and_bridge_short_misses(scores, expected_ids):
    assert track_scores(scores) == expected_ids


def test_second_track_on_one_object_ends():
    tracker = ObjectTracker()
    whole, part = Detection("person", 0.9, (10, 10, 30, 50)), Detection("person", 0.6, (12, 10, 28, 26))
    for index in range(2):
        tracker.update_tracks(make_frame(index / 6), [whole, part], MIN_SCORE)
    assert [detection.id for detection in tracker.update_tracks(make_frame(2 / 6), [whole], MIN_SCORE)] == [
        "1"
    ]


def test_each_photo_reports_its_own_objects():
    tracker = ObjectTracker()
    detections = [Detection("person", 0.9, (10, 10, 30, 30))]
    photos = [Frame(index, BLANK, is_photo=True) for index in range(2)]
    assert [tracker.update_tracks(photo, detections, MIN_SCORE)[0].id for photo in photos] == ["1", "2"]


def test_slow_detector_reports_objects_without_confirmation():
    assert track_scores([0.9, 0.9, 0.9], interval_s=5) == "-12"


@pytest.mark.parametrize(
    ("label", "x", "is_same"), [("car", 15, True), ("person", 10, False), ("car", 150, False)]
)
def test_another_object_does_not_confirm_a_track(label, x, is_same):
    tracker = ObjectTracker()
    tracker.update_tracks(make_frame(0), [Detection("car", 1, (10, 10, 30, 30))], MIN_SCORE)
    objects = tracker.update_tracks(make_frame(0.2), [Detection(label, 1, (x, 10, x + 20, 30))], MIN_SCORE)
    assert bool(objects) == is_same


def test_small_objects_keep_their_ids_through_fast_pans_and_misses():
    """The camera moves by several times the distance between the objects, and rolls, between two runs."""
    rng = np.random.default_rng(0)
    ground = (128 + 30 * generate_fractal_noise(rng, 1024, 0.8)).clip(0, 255).astype(np.uint8)
    positions = np.array([(x, y, 1) for x in (480, 505, 530) for y in (490, 515)])
    tracker = ObjectTracker()
    assignments = set()
    for index in range(8):
        image_from_ground = cv2.getRotationMatrix2D((512, 512), 3 * index, 1)
        image_from_ground[:, 2] += (-192 + 35 * (-1) ** index, -256 + 8 * index)
        image = cv2.warpAffine(ground, image_from_ground, (640, 512))
        centers = positions @ image_from_ground.T
        detections = [Detection("person", 0.9, (x - 4, y - 4, x + 4, y + 4)) for x, y in centers]
        objects = tracker.update_tracks(
            make_frame(index / 6, image), [] if index in (4, 5) else detections, MIN_SCORE
        )
        assert len(objects) == (len(positions) if index else 0)
        for detection in objects:
            distances = np.linalg.norm(centers - np.reshape(detection.box, (2, 2)).mean(0), axis=1)
            assert distances.min() < 2
            assignments.add((distances.argmin(), detection.id))
    assert len(assignments) == len(positions)


def test_ids_follow_objects_with_parallax(sample_simulator):
    tracker = ObjectTracker()
    rng = np.random.default_rng(0)
    assignments = set()  # Of (object index, track ID).
    for frame_index, time_s in enumerate(np.arange(2, 4, 0.2)):
        # Each score holds the object's index, which identifies it after the shuffle.
        objects = sample_simulator.compute_ground_truth(time_s).objects
        ground_truth = [Detection(label, 1 + index, box) for index, (label, box) in enumerate(objects)]
        # Object 2 goes undetected in frame 4.
        detections = [ground_truth[index] for index in rng.permutation(5) if (frame_index, index) != (4, 2)]
        frame = make_frame(time_s, sample_simulator.render_visible(time_s))
        assignments |= {
            (track.score, track.id) for track in tracker.update_tracks(frame, detections, MIN_SCORE)
        }
    assert len(assignments) == len({track_id for _, track_id in assignments}) == 5
