import pytest
from support.detection import list_false_negatives

from efvs_fusion.detection.boxes import Detection
from efvs_fusion.detection.tracking import BoxTracker
from efvs_fusion.sensors.types import Frame


@pytest.mark.parametrize("time_s", [3.6, 3.8])
def test_propagated_box_follows_object_under_camera_motion(sample_simulator, time_s):
    times_s = (time_s, time_s + 0.04)
    detected, expected = (
        [Detection("car", 1, sample_simulator.compute_ground_truth(time_s).objects[0][1])]
        for time_s in times_s
    )
    tracker = BoxTracker()
    tracker.add_frame(Frame(0, sample_simulator.render_visible(times_s[0])))
    tracker.add_detections(0, detected)
    tracker.add_frame(Frame(1, sample_simulator.render_visible(times_s[1])))
    assert not list_false_negatives(tracker.propagate_detections(), expected)
