"""The sample bag, replayed by `efvs play` through four node processes."""

import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import TransformStamped
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from support.alignment import compute_corner_error
from visualization_msgs.msg import ImageMarker

from efvs_fusion.calibration.rig import Rig
from efvs_fusion.conversions.readers import read_frame, read_fusion_status, read_homography, read_stamp
from efvs_fusion.sensors.encodings import compute_luminance
from efvs_fusion.utils.files import find_sample_bag

VISIBLE_SIZE = (720, 576)
BACKGROUND_MARGIN_PX = 15


@pytest.fixture(scope="module")
def messages(open_graph):
    """Everything that the nodes publish during one replay, by topic."""
    with open_graph(rig=str(find_sample_bag() / "rig.yaml")) as graph:
        graph.record_topic(CameraInfo, "registration/thermal_info", latched=True)
        graph.record_topic(TransformStamped, "calibration/camera_imu", latched=True)
        graph.record_topic(CameraInfo, "fused/camera_info")
        graph.record_topic(CompressedImage, "fused/image/compressed")
        graph.record_topic(Image, "detections/image")
        graph.record_topic(ImageMarker, "detections/markers")
        graph.wait_until(lambda: graph.diagnostics["detection"]["detector"] != "loading")
        # At a low rate, so that the result does not depend on the machine's speed.
        arguments = ["play", "demo", "--rate", "0.25", "--namespace", graph.namespace]
        with subprocess.Popen([sys.executable, "-m", "efvs_fusion", *arguments]) as player:
            graph.wait_until(lambda: player.poll() is not None)
        assert player.returncode == 0
        graph.spin_for(1)
        return graph.received_messages


def crop_box(image, box, margin_px=0):
    center = np.array([box.center.position.x, box.center.position.y])
    half_size = np.array([box.size_x, box.size_y]) / 2 + margin_px
    (x0, y0), (x1, y1) = np.array([center - half_size, center + half_size]).round().astype(int)
    return image[max(y0, 0) : y1 + 1, max(x0, 0) : x1 + 1]


def compute_box_contrast(image, box):
    """Return the 90th percentile of the box's luminance minus the median of its neighborhood."""
    luminance = compute_luminance(image)
    background = np.median(crop_box(luminance, box, BACKGROUND_MARGIN_PX))
    return np.percentile(crop_box(luminance, box), 90) - background


def test_outputs_keep_the_visible_header_and_size(messages, sample):
    input_headers = {(frame.stamp_ns, frame.frame_id) for frame in sample.visible}
    for topic in ("fused/image", "fused/image/compressed", "fused/camera_info", "detections/markers"):
        assert messages[topic], topic
        output_headers = {(read_stamp(message), message.header.frame_id) for message in messages[topic]}
        assert output_headers <= input_headers, topic
    stamps_ns = [read_stamp(image) for image in messages["fused/image"]]
    assert stamps_ns == sorted(set(stamps_ns))
    assert len(stamps_ns) > len(sample.visible) / 2
    images = messages["fused/image"] + messages["detections/image"]
    assert {(image.width, image.height) for image in images} == {VISIBLE_SIZE}


def test_every_image_has_a_status_and_the_last_has_no_faults(messages):
    assert set(map(read_stamp, messages["fused/image"])) <= set(map(read_stamp, messages["fused/status"]))
    assert read_fusion_status(messages["fused/status"][-1]).list_faults() == []


def test_homography_matches_the_ground_truth(messages, sample):
    thermal_info = messages["registration/thermal_info"][-1]
    expected = sample.homographies[read_stamp(thermal_info)]
    assert compute_corner_error(read_homography(thermal_info), expected, VISIBLE_SIZE) < 2.5


def test_imu_extrinsics_match_the_rig_file(messages):
    quaternion = messages["calibration/camera_imu"][-1].transform.rotation
    camera_from_imu = Rotation.from_quat([quaternion.x, quaternion.y, quaternion.z, quaternion.w]).as_matrix()
    expected = Rig.load(find_sample_bag() / "rig.yaml").rotation_camera_imu
    assert camera_from_imu == pytest.approx(np.array(expected), abs=1e-6)


def test_objects_with_only_thermal_contrast_appear_in_the_fused_image(messages, sample):
    visible_images = {frame.stamp_ns: frame.image for frame in sample.visible}
    fused_contrasts = []
    for message in messages["fused/image"]:
        fused = read_frame(message, "visible")
        for box in (detection.bbox for detection in sample.objects[fused.stamp_ns]):
            if box.size_y > 12 and compute_box_contrast(visible_images[fused.stamp_ns], box) < 8:
                fused_contrasts.append(compute_box_contrast(fused.image, box))
    assert len(fused_contrasts) > 20
    assert np.percentile(fused_contrasts, 10) > 25
