import numpy as np
import pytest
from PIL import ExifTags, Image
from support.geolocation import compute_offset

from efvs_fusion.geolocation.camera_pose import NoPositionReason, find_camera_pose
from efvs_fusion.geolocation.projection import project_box
from efvs_fusion.io.factory import open_recording
from efvs_fusion.sensors.navigation import NavigationState

XMP_VALUES = {
    "GpsLatitude": "+45.0000000",
    "GpsLongitude": "+7.0000000",
    "AbsoluteAltitude": "+560.700",
    "RelativeAltitude": "+40.700",
    "GimbalRollDegree": "+0.00",
    "GimbalYawDegree": "-270.00",
    "GimbalPitchDegree": "-45.00",
}


def read_pose(directory, zoom_ratio=1.0, ground_altitude_m=None, **overrides):
    """Write a photo with the metadata layout of an H20T, and return its pose."""
    attributes = " ".join(f'drone-dji:{name}="{value}"' for name, value in (XMP_VALUES | overrides).items())
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.FocalLengthIn35mmFilm: 24,
        ExifTags.Base.DigitalZoomRatio: zoom_ratio,
    }
    xmp = f"<rdf:Description {attributes}/>".encode()
    Image.new("RGB", (640, 480)).save(directory / "DJI_20250101120000_0001_W.JPG", exif=exif, xmp=xmp)
    Image.new("L", (640, 512)).save(directory / "DJI_20250101120000_0001_T.JPG")
    *_, (_, _, frame) = open_recording(directory, {}).read_readings()
    return find_camera_pose(frame, None, None, NavigationState(), ground_altitude_m)


def test_photo_locates_its_center_and_has_the_nominal_field_of_view(tmp_path):
    pose = read_pose(tmp_path)
    observation, _ = project_box((319, 239, 320, 240), pose, 0)
    assert compute_offset(observation.point) == pytest.approx([40, 0], abs=0.01)
    assert pose.world_from_camera[:, 0] == pytest.approx([0, -1, 0])  # Facing east, the right is south.
    assert 2 * np.degrees(np.arctan(400 / pose.camera.matrix[0, 0])) == pytest.approx(84, abs=0.1)


def test_height_is_from_the_laser_then_the_ground_altitude_then_the_takeoff_point(tmp_path):
    laser = {"LRFTargetDistance": "43.4", "LRFTargetAlt": "10.000"}
    assert read_pose(tmp_path, ground_altitude_m=500, **laser).height_m == pytest.approx(30.7)
    assert read_pose(tmp_path, ground_altitude_m=500).height_m == pytest.approx(60.7)
    assert read_pose(tmp_path, LRFTargetDistance="0.000", LRFTargetAlt="0.000").height_m == pytest.approx(
        40.7
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"GpsLatitude": "-0.0000000", "GpsLongitude": "+0.0000000"}, NoPositionReason.NO_GNSS),
        ({"RelativeAltitude": "+0.000"}, NoPositionReason.TOO_LOW),
        ({"zoom_ratio": 2.0}, NoPositionReason.NO_INTRINSICS),
    ],
)
def test_unusable_metadata_gives_its_reason(tmp_path, arguments, expected):
    assert read_pose(tmp_path, **arguments) is expected
