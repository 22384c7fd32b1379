"""Memory cards, data sets' layouts and TIFF stacks."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from efvs_fusion.errors import InputError
from efvs_fusion.io.factory import open_recording
from efvs_fusion.io.images import list_image_pairs, read_image
from efvs_fusion.io.layout import find_camera_files


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_images(*names):
    """Fill each image with ten times its index."""
    for index, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (16, 16), 10 * index).save(name)


def write_stack(path, page_count):
    pages = [Image.fromarray(np.full((16, 16), 7000 + index, np.uint16)) for index in range(page_count)]
    pages[0].save(path, save_all=True, append_images=[*pages[1:], Image.new("RGB", (4, 4))])  # A thumbnail.


def read_values_by_stamp(path, **frame_rates_hz):
    """Return the pixel value of each camera's frame, for each stamp."""
    values = {}
    for stamp_ns, _, frame in open_recording(Path(path), {}, (), frame_rates_hz).read_readings():
        values.setdefault(stamp_ns, []).append(frame.image.max())
    return list(values.values())


def test_dji_captures_are_paired_by_number_and_time_in_every_directory():
    write_images(
        "DCIM/a/DJI_20240101115959_0001_T.JPG",
        "DCIM/a/DJI_20240101120000_0001_Z.JPG",
        "DCIM/a/DJI_20240101120000_0001_W.JPG",
        "DCIM/a/DJI_20240101120001_0002_T.JPG",
        "DCIM/b/DJI_20240101130000_0002_V.JPG",
        "DCIM/b/DJI_20240101130004_0003_V_point1.JPG",
        "DCIM/b/DJI_20240101130005_0003_T_point1.JPG",
    )
    shutil.copytree("DCIM/a", "backup")
    assert read_values_by_stamp(".") == [[0, 20], [30], [40], [60, 50]]
    assert read_values_by_stamp("DCIM/a/DJI_20240101120000_0001_Z.JPG") == [[0, 10]]
    pairs = list_image_pairs(Path(), Path()).values()
    assert [[read_image(path).max() for path in pair] for pair in pairs] == [[0, 20], [60, 50]]


def test_dji_numbers_without_a_time_are_paired_within_their_directory():
    write_images("100/DJI_0001_T.JPG", "100/DJI_0001_W.JPG", "101/DJI_0001_T.JPG", "101/DJI_0001_W.JPG")
    assert read_values_by_stamp(".") == [[0, 10], [20, 30]]


@pytest.mark.parametrize(
    ("thermal_format", "visible_format"),
    [
        ("infrared/test/{}.png", "visible/test/{}.png"),
        ("set00/V000/lwir/{}.png", "set00/V000/visible/{}.png"),
        ("JPEGImages/FLIR_{}_PreviewData.png", "JPEGImages/FLIR_{}_RGB.png"),
        ("ir_{}.png", "rgb_{}.png"),
        ("thermal/{}_ir.tif", "visible/{}_rgb.png"),
    ],
)
@pytest.mark.parametrize("keys", [("1", "2"), ("road", "runway")])
def test_data_set_layouts_give_the_same_pairs(thermal_format, visible_format, keys):
    names = [name_format.format(key) for key in keys for name_format in (thermal_format, visible_format)]
    write_images(*names, "labels/1.png")
    assert read_values_by_stamp(".") == [[0, 10], [20, 30]]
    assert [str(path) for pair in list_image_pairs(Path(), Path()).values() for path in pair] == names


def test_several_splits_are_named_and_each_can_be_passed():
    write_images("infrared/test/1.png", "visible/test/1.png", "infrared/train/1.png", "visible/train/1.png")
    with pytest.raises(InputError, match="pass one, such as visible/test, visible/train"):
        find_camera_files(Path())
    assert read_values_by_stamp("infrared/train") == [[20, 30]]


def test_image_is_never_paired_with_itself():
    write_images("images/1.png")
    Path("links").mkdir()
    Path("links/1.png").symlink_to("../images/1.png")
    for thermal, visible in ("images", "images"), ("links", "images"), ("images/1.png", "images/1.png"):
        with pytest.raises(InputError, match="both"):
            list_image_pairs(Path(thermal), Path(visible))


def test_unnamed_camera_is_not_silently_omitted():
    write_images("thermal/1.png", "cam/1.png")
    with pytest.raises(InputError, match="name cam `visible`, or pass thermal"):
        find_camera_files(Path())
    assert read_values_by_stamp("thermal") == [[0]]


def test_tiff_stack_is_a_sequence_at_the_other_cameras_rate():
    write_images("visible/1.png", "visible/2.png", "visible/3.png")
    write_stack("thermal.tiff", 3)
    assert read_values_by_stamp(".", visible=5.0) == [[7000, 0], [7001, 10], [7002, 20]]
    with pytest.raises(InputError, match="3 pages"):
        read_image(Path("thermal.tiff"))

    write_stack("thermal.tiff", 6)
    with pytest.raises(InputError, match=r"6 thermal and 3 visible.*--thermal-frame-rate"):
        read_values_by_stamp(".")
    assert read_values_by_stamp(".", visible=5.0, thermal=10.0)[::2] == [[7000, 0], [7002, 10], [7004, 20]]


def test_every_page_of_a_color_stack_keeps_its_low_bits():
    cv2.imwritemulti("visible.tiff", [np.full((16, 16, 3), value, np.uint16) for value in (4080, 800)])
    assert read_values_by_stamp(".") == [[255], [50]]
