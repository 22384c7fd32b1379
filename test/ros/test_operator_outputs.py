"""The ground positions, the stream and the viewer's page in a real browser, with real nodes."""

import json
import shutil
from contextlib import closing

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")

from sensor_msgs.msg import CompressedImage
from std_msgs.msg import String
from support.geolocation import compute_offset, make_point
from support.live_graph import SAMPLE_FRAME_INDEX
from support.network import find_free_port
from support.rtp_receiver import RtpReceiver, decode_packets

from efvs_fusion.calibration.rig import IDENTITY_ROTATION, Rig
from efvs_fusion.conversions.readers import read_frame
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.geodesy import GeoPoint
from efvs_fusion.ros.compat import message_builder
from efvs_fusion.sensors.types import GnssFix, ImuSample
from efvs_fusion.topics import INPUT_TOPICS

CAMERA = Camera.from_field_of_view((720, 576), 36)
WORLD_FROM_NADIR_CAMERA = np.diag([1.0, -1, -1])  # North is up in the image.
# Records the timeout that the page sets, because a measured delay would depend on the machine's load.
CROSS_TIMER_SCRIPT = """
const setTimer = window.setTimeout;
window.setTimeout = (callback, delay) => {
  if (callback.name === "showCross") window.crossDelay = delay;
  return setTimer(callback, delay);
};"""


@pytest.fixture(scope="module")
def receiver():
    with closing(RtpReceiver()) as receiver:
        yield receiver


@pytest.fixture(scope="module")
def graph(open_graph, receiver, tmp_path_factory):
    rig_path = tmp_path_factory.mktemp("rig") / "rig.yaml"
    Rig(version=1, rotation_camera_imu=IDENTITY_ROTATION).save(rig_path)
    parameters = {"rig": str(rig_path), "self_calibrate": False, "registration": "aligned", "min_score": 0.2}
    parameters |= {"ground_altitude_m": 500, "viewer_port": find_free_port(), "stream_url": receiver.url}
    with open_graph(composed=True, viewer=True, **parameters) as graph:
        graph.record_topic(String, "detections/geojson", latched=True)
        graph.wait_until(lambda: graph.diagnostics.keys() >= {"viewer", "streamer"})
        yield graph


@pytest.fixture
def page(graph):
    sync_api = pytest.importorskip("playwright.sync_api")
    executable = shutil.which("chromium") or shutil.which("google-chrome")
    if not executable:
        pytest.skip("no Chromium")
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--no-proxy-server"])
        page = browser.new_page(viewport={"width": 820, "height": 1180}, has_touch=True)
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.add_init_script(CROSS_TIMER_SCRIPT)
        page.goto(graph.diagnostics["viewer"]["url"])
        yield page
        browser.close()
    assert not errors


def publish_hover(graph, has_fix=True):
    """Publish the sensors of a camera that looks straight down from 100 m above `ground_altitude_m`."""
    stamp_ns = graph.stamp_ns
    accel = np.array([0, np.sin(stamp_ns) / 100, -9.8])  # A constant sample would be a frozen IMU.
    messages = {
        "imu": message_builder.make_imu(ImuSample(stamp_ns, np.zeros(3), accel, WORLD_FROM_NADIR_CAMERA)),
        "gps": message_builder.make_navigation_message(
            GnssFix(stamp_ns, make_point(0, 0) if has_fix else None, 600.7)
        ),
        "visible_info": message_builder.make_camera_info(message_builder.make_header(stamp_ns), CAMERA),
    }
    for sensor, message in messages.items():
        graph.publish_message(INPUT_TOPICS[sensor], message)
    graph.publish_frames()


def list_features(graph):
    messages = graph.received_messages["detections/geojson"]
    return json.loads(messages[-1].data)["features"] if messages else []


def test_objects_get_a_position_once_there_is_a_fix(graph, sample):
    features = graph.wait_until(lambda: list_features(graph), lambda: publish_hover(graph, has_fix=False))
    assert features[0]["geometry"] is None
    assert features[0]["properties"]["no_position_reason"] == "no GNSS fix"

    centers = [
        truth.bbox.center.position for truth in sample.objects[sample.visible[SAMPLE_FRAME_INDEX].stamp_ns]
    ]
    centers_px = np.array([(center.x, center.y) for center in centers]) - CAMERA.matrix[:2, 2]
    expected_m = centers_px * (100, -100) / CAMERA.matrix[0, 0]

    def has_located_a_true_object():
        points = [
            feature["geometry"]["coordinates"] for feature in list_features(graph) if feature["geometry"]
        ]
        offsets_m = [compute_offset(GeoPoint(latitude, longitude)) for longitude, latitude in points]
        # The view is 65 m wide. The tolerance is for the thermal image, which this rig does not register.
        return any(np.linalg.norm(expected_m - offset_m, axis=1).min() < 4 for offset_m in offsets_m)

    graph.wait_until(has_located_a_true_object, lambda: publish_hover(graph))


def test_display_is_compressed_and_streamed_to_a_late_receiver(graph, receiver, sample, tmp_path):
    images = graph.record_topic(CompressedImage, "detections/image/compressed")
    wide_image = cv2.resize(sample.visible[0].image, (1920, 1080))
    graph.wait_until(
        lambda: images and read_frame(images[-1], "visible").size == (1280, 720),
        lambda: graph.publish_frames(visible=wide_image),
    )

    def has_decoded_scene():
        decoded = decode_packets(receiver.receive_packets(), tmp_path / "stream.h264")
        return decoded and decoded[-1].shape == (576, 720, 3) and decoded[-1].mean() > 60

    receiver.receive_packets().clear()
    graph.wait_until(has_decoded_scene, lambda: publish_hover(graph))


def test_page_shows_the_flight_and_a_cross_whichever_process_dies(graph, page):
    def wait_in_flight(predicate):
        graph.wait_until(predicate, lambda: publish_hover(graph))

    wait_in_flight(lambda: page.is_hidden("#cross") and "GNSS\nok" in page.inner_text("#sensors"))
    assert page.evaluate("document.querySelector('canvas').width") == 720
    wait_in_flight(lambda: page.locator("#objects article:has(img[src^='data:']):has-text('±')").count())

    wait_in_flight(lambda: page.is_enabled("button[value=iron]"))
    page.tap("button[value=iron]")
    wait_in_flight(lambda: page.get_attribute("button[value=iron]", "aria-pressed") == "true")
    assert graph.get_parameter("fusion", "palette") == "iron"

    for name in ("viewer", "pipeline"):
        wait_in_flight(lambda: page.is_hidden("#cross"))  # The page reconnects to a respawned viewer.
        graph.supervisor.processes[name].kill()
        page.wait_for_selector("#cross")
        assert page.evaluate("window.crossDelay") < 500
