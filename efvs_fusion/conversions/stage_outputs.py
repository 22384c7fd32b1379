"""Which messages each stage's result gives on which topics, for the nodes and the output bag alike."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from efvs_fusion.conversions.builder import MessageBuilder
from efvs_fusion.detection.boxes import Detection
from efvs_fusion.geolocation.object_map import ObjectMapUpdate
from efvs_fusion.geometry.alignment import Alignment

if TYPE_CHECKING:  # It imports Numba, which most users of this module do not need.
    from efvs_fusion.fusion.fuser import FusedFrame

# By topic, in the order of publication. Lazy, so that a topic without subscribers costs nothing.
OutputMessages = dict[str, Callable[[], Any]]


def list_fusion_outputs(builder: MessageBuilder, fused: "FusedFrame") -> OutputMessages:
    """Return the messages for one fused frame, with the status first so that no image precedes it."""
    frame = fused.frame
    header = builder.make_header(frame.stamp_ns, frame.frame_id)
    outputs: OutputMessages = {"fused/status": partial(builder.make_fusion_status, header, fused.status)}
    if fused.temperatures_c is not None:
        outputs["fused/temperature"] = partial(builder.make_image, header, fused.temperatures_c)
    outputs |= {
        "fused/image": partial(builder.make_bgr_image, header, frame.image),
        "fused/image/compressed": partial(builder.make_compressed_image, header, frame.image),
        "fused/camera_info": partial(builder.make_visible_info, header, frame.size, fused.camera),
    }
    if render_thermal := fused.render_aligned_thermal:
        outputs["fused/thermal_image"] = lambda: builder.make_image(header, render_thermal())
    if fused.status.rendered:
        outputs["fused/unrendered_image"] = partial(
            builder.make_bgr_image, header, fused.unrendered_frame.image
        )
    return outputs


def list_registration_outputs(
    builder: MessageBuilder, stamp_ns: int, frame_id: str, alignment: Alignment
) -> OutputMessages:
    header = builder.make_header(stamp_ns, frame_id)
    return {
        "registration/displacement": partial(builder.make_displacement_image, header, alignment),
        "registration/thermal_info": partial(builder.make_thermal_info, header, alignment),
        "registration/status": partial(builder.make_alignment_status, header, alignment),
    }


def list_detection_outputs(
    builder: MessageBuilder,
    stamp_ns: int,
    frame_id: str,
    detections: Sequence[Detection],
    displayed: Sequence[Detection],
    objects: ObjectMapUpdate | None = None,
) -> OutputMessages:
    """Return the messages for one frame. `displayed` has the boxes in the pixels of `fused/image`."""
    header = builder.make_header(stamp_ns, frame_id)
    outputs: OutputMessages = {}
    if any(detection.temperature_c is not None for detection in detections):
        outputs["detections/temperatures"] = partial(builder.make_detection_temperatures, header, detections)
    if objects:
        outputs["detections/geojson"] = partial(builder.make_json_string, objects.feature_collection)
    positions = objects.relative_positions if objects else {}
    return outputs | {
        "detections": partial(builder.make_detections, header, detections, positions),
        "detections/markers": partial(builder.make_markers, header, displayed),
    }
