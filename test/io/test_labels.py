import json

import pytest

from efvs_fusion.detection.boxes import Detection
from efvs_fusion.errors import InputError
from efvs_fusion.io.labels import IGNORE_LABEL, open_labels

COCO = {
    "images": [{"id": 5, "file_name": "flight\\a.jpg", "width": 400, "height": 200}],
    "categories": [{"id": 7, "name": "Deer"}, {"id": 3, "name": "boat"}],
    "annotations": [
        {"image_id": 5, "category_id": 3, "bbox": [160, 40, 80, 20]},
        {"image_id": 5, "category_id": 7, "bbox": [0, 0, 40, 40], "iscrowd": 1},
    ],
}


def write_files(directory, texts_by_name):
    for name, text in texts_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


@pytest.mark.parametrize(
    ("files", "expected_label"),
    [
        ({"boxes/a.txt": "2 0.5 0.25 0.2 0.1\n\n"}, "car"),
        ({"boxes/a.txt": "1 0.5 0.25 0.2 0.1", "boxes/classes.txt": "deer\r\nBoat\r\n"}, "boat"),
        ({"labels/a.txt": "1 0.5 0.25 0.2 0.1", "data.yaml": "names: {0: deer, 1: boat}"}, "boat"),
        ({"boxes/a.txt": "0 0.5 0.25 0.2 0.1", "data.yaml": "names: [DontCare]"}, IGNORE_LABEL),
        ({"annotations.json": json.dumps(COCO), "notes.json": "[]"}, "boat"),
    ],
)
def test_box_is_converted_to_pixels_with_its_class_name(tmp_path, files, expected_label):
    write_files(tmp_path, files)
    objects = open_labels(tmp_path, ["a"]).read_objects("a", (200, 100))
    assert objects[0] == Detection(expected_label, 1, (80, 20, 120, 30))


def test_coco_crowd_is_ignored_and_camera_follows_from_image_size(tmp_path):
    write_files(tmp_path, {"labels.json": json.dumps(COCO)})
    labels = open_labels(tmp_path, ["a"])
    assert labels.class_names == ["deer", "boat"]
    assert labels.read_objects("a", (400, 200))[1] == Detection(IGNORE_LABEL, 1, (0, 0, 40, 40))
    assert labels.is_for_thermal((400, 200), (1920, 1080))
    assert not labels.is_for_thermal((640, 512), (400, 200))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"boxes/a.txt": "0 0.5 0.5 0.1 0.1\n0 320 240 20 40\n"},
            "line 2: not a class ID and four fractions",
        ),
        ({"boxes/a.txt": "3 0.5 0.5 0.1 0.1"}, "class 3 has no name.*classes.txt"),
        ({"boxes/other.txt": ""}, "none of the labels has the file stem of an image"),
        ({"boxes/a.xml": ""}, "no YOLO .txt files"),
        ({"a.json": json.dumps({"images": []})}, "not valid COCO labels"),
        ({"a.json": json.dumps(COCO), "b.json": json.dumps(COCO)}, "several COCO files"),
    ],
)
def test_invalid_labels_are_rejected(tmp_path, files, message):
    write_files(tmp_path, files)
    with pytest.raises(InputError, match=message):
        open_labels(tmp_path, ["a"]).read_objects("a", (640, 480))


def test_image_without_label_file_is_empty_and_reported(tmp_path, caplog):
    write_files(tmp_path, {"boxes/a.txt": ""})
    assert open_labels(tmp_path, ["a", "b"]).read_objects("b", (640, 480)) == []
    assert "1 of 2 images have no labels" in caplog.text
