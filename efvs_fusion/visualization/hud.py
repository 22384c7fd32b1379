"""The head-up display: the fused image with the pitch ladder, tracked boxes, fault banners and a clock."""

from collections.abc import Sequence

import numpy as np

from efvs_fusion.detection.boxes import Detection, stack_boxes
from efvs_fusion.detection.tracking import BoxTracker
from efvs_fusion.errors import InputError
from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.fusion.leveling import compute_level_from_camera
from efvs_fusion.fusion.status import FusionStatus
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import Size
from efvs_fusion.sensors.types import Frame, ImuSample
from efvs_fusion.visualization.drawing import (
    draw_boxes,
    draw_clock,
    draw_failure_cross,
    draw_faults,
    draw_hottest_point,
    draw_pitch_ladder,
)
from efvs_fusion.visualization.pitch_ladder import LadderLine, project_pitch_ladder

IMAGE_TIMEOUT_S = 0.5  # Without a new frame for this long, the display shows `render_failure_screen`.
DEFAULT_DISPLAY_SIZE = (720, 576)  # Before the first frame.
MAX_APPROACH_DEPRESSION_RAD = np.radians(25)  # A camera that looks down more steeply shows no runway ahead.


class HudRenderer:
    """Takes the frames of one sequence in order, because it tracks boxes from frame to frame."""

    def __init__(self) -> None:
        self.faults: list[Fault] = []  # Drawn on the last frame.
        self.detections: list[Detection] = []  # Likewise.
        self._tracker = BoxTracker()
        self._has_drawn_horizon = False

    def render_frame(
        self,
        frame: Frame,
        status: FusionStatus | None,
        camera: Camera | None,
        attitude: ImuSample | None,
        new_detections: tuple[int, list[Detection]] | None = None,
        is_detecting: bool = True,
        clock_ns: int | None = None,
    ) -> np.ndarray:
        """Return a copy of the next BGR frame with the overlays drawn on it.

        `attitude` is the orientation of the camera's optical frame. `new_detections` is the stamp in
        nanoseconds of this or an earlier frame, and the detections in that frame. `clock_ns` is the time
        to display, by default the frame's stamp.
        """
        self._tracker.add_frame(frame)
        if new_detections:
            self._tracker.add_detections(*new_detections)
        ladder_lines = _project_ladder_if_known(frame, status, camera, attitude)

        faults = status.list_faults() if status else [Fault.from_code(Level.ERROR, FaultCode.NO_STATUS)]
        if ladder_lines is not None:
            self._has_drawn_horizon = True
        elif self._has_drawn_horizon:
            faults.append(Fault.from_code(Level.OK, FaultCode.NO_HORIZON))
        if not is_detecting:
            faults.append(Fault.from_code(Level.OK, FaultCode.NO_DETECTION))
        self.faults = faults
        self.detections = self._tracker.propagate_detections()

        canvas = frame.image.copy()
        is_looking_down = is_camera_looking_down(frame, attitude)
        if ladder_lines and not is_looking_down:  # There, it would only hide what the operator searches for.
            draw_pitch_ladder(canvas, ladder_lines)
            for x0, y0, x1, y1 in stack_boxes(self.detections).round().clip(0).astype(int).tolist():
                canvas[y0:y1, x0:x1] = frame.image[y0:y1, x0:x1]  # The ladder passes behind the objects.
        if status and status.hottest_point:
            draw_hottest_point(canvas, status.hottest_point)
        draw_boxes(canvas, self.detections, has_touchdown_zone=not is_looking_down)
        draw_faults(canvas, faults)
        draw_clock(canvas, frame.stamp_ns if clock_ns is None else clock_ns)
        return canvas


def render_failure_screen(size: Size | None, clock_ns: int, faults: Sequence[Fault] = ()) -> np.ndarray:
    """Return the image that replaces the last frame, which a viewer would otherwise show as live.

    `size` is that frame's (width, height), or None if there was none. `faults` are the known causes.
    """
    width, height = size or DEFAULT_DISPLAY_SIZE
    canvas = np.zeros((height, width, 3), np.uint8)
    draw_failure_cross(canvas)
    draw_faults(canvas, [Fault.from_code(Level.ERROR, FaultCode.NO_IMAGE), *faults])
    draw_clock(canvas, clock_ns)
    return canvas


def is_camera_looking_down(frame: Frame, attitude: ImuSample | None) -> bool:
    """Return False if the attitude is unknown."""
    world_from_camera = attitude.world_from_sensor if attitude else None
    if frame.photo_pose:
        world_from_camera = frame.photo_pose.world_from_camera
    return world_from_camera is not None and -world_from_camera[2, 2] > np.sin(MAX_APPROACH_DEPRESSION_RAD)


def _project_ladder_if_known(
    frame: Frame, status: FusionStatus | None, camera: Camera | None, attitude: ImuSample | None
) -> list[LadderLine] | None:
    """Return None unless status, intrinsics and attitude are known: a wrong horizon is worse than none."""
    if status is None or status.imu_fault or camera is None or camera.size != frame.size:
        return None
    if attitude is None or attitude.world_from_sensor is None or attitude.axes_assumed:
        return None
    world_from_camera = attitude.world_from_sensor
    if status.levelled:  # The image is from a virtual pinhole camera without roll.
        world_from_camera = world_from_camera @ compute_level_from_camera(world_from_camera).T
        camera = Camera(camera.size, camera.matrix)
    try:
        return project_pitch_ladder(camera, world_from_camera)
    except InputError:  # The distortion model is unknown.
        return None
