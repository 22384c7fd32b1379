"""The temperatures of the hottest point and of detections."""

from dataclasses import replace

import numpy as np
import pytest
from support.thermal_scene import make_raw_image

from efvs_fusion.config import Config
from efvs_fusion.conversions.readers import read_diagnostic_values, read_fusion_status
from efvs_fusion.conversions.stage_outputs import list_detection_outputs, list_fusion_outputs
from efvs_fusion.detection.boxes import Detection, attach_temperatures
from efvs_fusion.errors import InputError
from efvs_fusion.faults import FaultCode
from efvs_fusion.fusion.fuser import Fuser
from efvs_fusion.fusion.temperature import align_temperatures
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.io.rosbag.writer import message_builder
from efvs_fusion.sensors.synchronizer import FramePair
from efvs_fusion.sensors.types import Frame, StreamState
from efvs_fusion.visualization.hud import HudRenderer

CENTIKELVIN = {"temperature_scale": 0.01, "temperature_offset": -273.15}
VISIBLE = Frame(1, np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8))
# The thermal image is halved, and covers x from 40 to 360 and y from 20 to 276.
ALIGNMENT = Alignment(np.array([[0.5, 0, 40], [0, 0.5, 20], [0, 0, 1]]), ((640, 512), (400, 300)))


def make_thermal():
    """Return a scene of 7 to 17 degrees, with a 2x2 fire, a person and a stuck pixel."""
    image = make_raw_image(28000)
    image[100:102, 200:202] = 47315
    image[300:340, 400:420] = 30915
    image[320, 410] = 65535
    return Frame(1, image)


def fuse_thermal(thermal, **parameters):
    fuser = Fuser(Config.load(accelerate=False, **parameters).fusion)
    return fuser.fuse_pair(FramePair(VISIBLE, thermal), ALIGNMENT), fuser.list_faults()


def test_hottest_point_and_detections_get_their_temperatures():
    fused, _ = fuse_thermal(make_thermal(), **CENTIKELVIN)
    status = read_fusion_status(list_fusion_outputs(message_builder, fused)["fused/status"]())
    assert status.hottest_point == pytest.approx((200, 140, 70), abs=0.6)

    boxes = {"person": (236, 166, 254, 194), "mostly outside": (0, 0, 50, 50)}
    detections = [Detection("person", 1, box, name) for name, box in boxes.items()]
    detections = attach_temperatures(detections, fused.temperatures_c, VISIBLE.size)
    message = list_detection_outputs(message_builder, 1, "", detections, [])["detections/temperatures"]()
    assert read_diagnostic_values(message) == {"person": "36.0"}

    marked, plain = (
        HudRenderer().render_frame(fused.frame, replace(status, hottest_point=point), None, None)
        for point in (status.hottest_point, None)
    )
    rows, columns = np.nonzero((marked != plain).any(axis=2))
    assert (rows.mean(), columns.min()) == pytest.approx((70, 134), abs=3)


def test_calibration_of_the_file_takes_priority():
    thermal = replace(make_thermal(), temperatures_c=np.full((512, 640), 21.5, np.float32))
    fused, _ = fuse_thermal(thermal, **CENTIKELVIN)
    assert fused.status.hottest_point.temperature_c == 21.5


@pytest.mark.parametrize(
    ("thermal", "parameters", "expected_codes"),
    [
        (make_thermal(), {}, []),
        (replace(make_thermal(), state=StreamState.FROZEN), CENTIKELVIN, []),
        (
            Frame(1, (make_raw_image() // 40).astype(np.uint8)),
            CENTIKELVIN,
            [FaultCode.IMPLAUSIBLE_TEMPERATURE],
        ),
    ],
    ids=["uncalibrated", "frozen", "8-bit preview"],
)
def test_no_temperature_is_shown_without_a_valid_measurement(thermal, parameters, expected_codes):
    fused, faults = fuse_thermal(thermal, **parameters)
    assert fused.status.hottest_point is fused.temperatures_c is None
    assert [fault.code for fault in faults] == expected_codes


def test_offset_without_a_scale_is_rejected():
    with pytest.raises(InputError, match="needs a temperature_scale"):
        Config.load(temperature_offset=-273.15)


def test_small_target_keeps_its_temperature_in_a_much_wider_visible_view():
    temperatures_c = np.zeros((512, 640), np.float32)
    temperatures_c[101:103, 201:203] = 80
    alignment = Alignment(np.array([[0.5, 0, 900], [0, 0.5, 400], [0, 0, 1]]), ((640, 512), (4000, 3000)))
    assert np.nanmax(align_temperatures(temperatures_c, alignment)) == 80
