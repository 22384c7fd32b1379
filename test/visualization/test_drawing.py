import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from efvs_fusion.detection.boxes import Detection, compute_iou, stack_boxes
from efvs_fusion.visualization.drawing import draw_boxes
from efvs_fusion.visualization.label_layout import LabelLayout

BACKGROUND = 128


def draw_on_gray(detections, **options):
    """Return the mask of the pixels that `draw_boxes` changes."""
    canvas = np.full((576, 720, 3), BACKGROUND, np.uint8)
    draw_boxes(canvas, detections, **options)
    return (canvas != BACKGROUND).any(axis=2)


def make_people(corners):
    return [
        Detection("person", 0.9, (x, y, x + 15, y + 40), str(index)) for index, (x, y) in enumerate(corners)
    ]


@given(st.sets(st.tuples(st.integers(0, 30), st.integers(0, 10)), min_size=1, max_size=20), st.booleans())
def test_labels_cover_no_object_and_no_other_label(cells, has_touchdown_zone):
    people = make_people((23 * column, 50 * row) for column, row in cells)
    is_drawn = draw_on_gray(people, has_touchdown_zone=has_touchdown_zone)
    boxes = stack_boxes(people)
    assert not any(is_drawn[y0:y1, x0:x1].any() for x0, y0, x1, y1 in boxes.astype(int))

    layout = LabelLayout((720, 576), boxes, has_touchdown_zone)
    label_boxes = np.array([layout.allocate_box(box, (50, 14)) for box in boxes])
    assert np.count_nonzero(compute_iou(label_boxes, label_boxes)) == len(boxes)


def test_labels_leave_the_touchdown_zone_to_boxes_and_dotted_leaders():
    people = make_people([(330, 300), (350, 300), (370, 300)])
    is_drawn = draw_on_gray(people)
    assert is_drawn[:144].sum() > 300  # The text.
    is_drawn[297:344, 327:389] = False  # The boxes.
    _, _, stats, _ = cv2.connectedComponentsWithStats(is_drawn[144:, 180:540].astype(np.uint8))
    assert stats[1:, cv2.CC_STAT_AREA].max() <= 2  # Two leaders may cross.


def test_label_is_small_and_beside_its_box_when_looking_down():
    rows, columns = np.nonzero(draw_on_gray(make_people([(350, 300)]), has_touchdown_zone=False))
    assert 280 < rows.min() < 296
    assert np.ptp(columns) < 60


def test_label_is_not_placed_beyond_another_object():
    boxes = np.array([[200, 400, 215, 440], [220, 400, 235, 440]])
    _, _, _, label_bottom = LabelLayout((720, 576), boxes, True).allocate_box(boxes[1], (50, 14))
    assert label_bottom <= 400
