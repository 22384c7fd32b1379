"""The fusion stage: blends the cameras that are live, and renders the view that the operator chose."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from efvs_fusion.config import FusionConfig
from efvs_fusion.errors import InputError, get_first_line
from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.fusion.aligned_thermal import RenderAlignedThermal, ThermalAligner
from efvs_fusion.fusion.blender import Blender, ThermalLayers, average_luminances, compile_kernels
from efvs_fusion.fusion.leveling import level_image, make_level_mapping
from efvs_fusion.fusion.model import FusionModel
from efvs_fusion.fusion.status import FusionStatus, assess_pair
from efvs_fusion.fusion.temperature import align_temperatures, compute_temperatures, find_hottest_point
from efvs_fusion.fusion.views import apply_palette, render_view
from efvs_fusion.geometry.alignment import Alignment, select_alignment
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import PointMapping, get_image_size
from efvs_fusion.sensors.synchronizer import FramePair
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuSample


@dataclass(frozen=True)
class FusedFrame:
    frame: Frame  # As `view`, `palette` and `level` render it.
    status: FusionStatus
    camera: Camera | None  # The intrinsics of `frame`; None if the visible camera is uncalibrated.
    unrendered_frame: Frame  # With those three at their defaults: the detector's input.
    rendered_from_unrendered: PointMapping | None = None  # None unless the frame is leveled.
    render_aligned_thermal: RenderAlignedThermal | None = None  # None unless the thermal camera is usable.
    temperatures_c: np.ndarray | None = None  # From `align_temperatures`, if it is also calibrated.


class Fuser:
    """`config` and `model` may be replaced between frames."""

    def __init__(self, config: FusionConfig, live: bool = False) -> None:
        self.config = config
        self.model = FusionModel(config, live)
        self.max_age_ns = round(config.max_age_s * NANOSECONDS_PER_SECOND)
        self._blender = Blender()
        self._latest_thermal: tuple[Frame, FusionConfig, ThermalLayers] | None = None
        self._thermal_aligner = ThermalAligner()
        self._inference_fault: Fault | None = None
        self._temperature_fault: Fault | None = None
        if live:
            compile_kernels()

    def list_faults(self) -> list[Fault]:
        """Return warnings if the most recent frame's inference failed, or its temperatures were rejected."""
        return [fault for fault in (self._inference_fault, self._temperature_fault) if fault]

    def fuse_pair(self, pair: FramePair, alignment: Alignment | None) -> FusedFrame | None:
        """Return the next BGR frame of a sequence from the cameras that are live, or None if neither is."""
        config = self.config  # Another thread may replace it.
        status = assess_pair(pair, alignment, self.max_age_ns)
        thermal = pair.thermal if status.thermal.is_usable else None
        visible = pair.visible if status.visible.is_usable else None
        reference = pair.visible or pair.thermal
        render_aligned_thermal = temperatures_c = None
        if reference and thermal:
            layers = self._get_thermal_layers(thermal, config)
            frame_alignment = _compensate_alignment(pair, alignment)
            image, rendered = self._render_with_thermal(layers, visible, frame_alignment, config)
            render_aligned_thermal = self._thermal_aligner.prepare_image(layers.gray, frame_alignment)
            temperatures_c = self._measure_temperatures(thermal, frame_alignment, config)
        elif reference and visible:
            image = rendered = visible.image
        else:
            return None

        status = replace(
            status.apply_view(config.view),
            network_failed=bool(thermal and visible and self._inference_fault),
            rendered=rendered is not image,
            hottest_point=None
            if temperatures_c is None
            else find_hottest_point(temperatures_c, get_image_size(image)),
        )
        camera = alignment.cameras[1] if alignment and alignment.sizes[1] == get_image_size(image) else None
        fused = FusedFrame(
            replace(reference, image=rendered),
            status,
            camera,
            replace(reference, image=image),
            render_aligned_thermal=render_aligned_thermal,
            temperatures_c=temperatures_c,
        )
        return _level_frame(fused, pair.attitude) if config.level else fused

    def fuse_images(self, thermal: np.ndarray, visible: np.ndarray, alignment: Alignment) -> np.ndarray:
        """Return the BGR fusion of a standalone pair: (h, w) raw thermal and (H, W, 3) BGR visible.

        The result is (H, W, 3), and independent of earlier calls. Raises InputError if inference fails.
        """
        blender = Blender()
        layers = _prepare_thermal(blender, Frame(0, thermal), self.config)
        fuse_luminances = partial(self._fuse_luminances, standalone=True)
        image = blender.blend_images(layers, Frame(0, visible), alignment, fuse_luminances)
        if self._inference_fault:
            raise InputError(self._inference_fault.message)
        return render_view(self.config, image, layers, visible, alignment)

    def render_thermal(self, thermal: np.ndarray, alignment: Alignment) -> np.ndarray:
        """Return a standalone raw thermal image as the stage shows it without the visible camera, in BGR."""
        layers = _prepare_thermal(Blender(), Frame(0, thermal), self.config)
        return apply_palette(layers.render_image(alignment), "white_hot")

    def align_thermal(self, thermal: np.ndarray, alignment: Alignment) -> np.ndarray:
        """Return the detector's second input for a standalone raw thermal image."""
        layers = _prepare_thermal(Blender(), Frame(0, thermal), self.config)
        return ThermalAligner().prepare_image(layers.gray, alignment)()

    def _get_thermal_layers(self, thermal: Frame, config: FusionConfig) -> ThermalLayers:
        """A thermal camera that is slower than the visible one has each of its frames in several pairs."""
        cached = self._latest_thermal
        if cached is None or cached[0] is not thermal or cached[1] is not config:
            cached = self._latest_thermal = thermal, config, _prepare_thermal(self._blender, thermal, config)
        return cached[2]

    def _render_with_thermal(
        self, layers: ThermalLayers, visible: Frame | None, alignment: Alignment, config: FusionConfig
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the unrendered and the rendered BGR image, which by default are the same array."""
        if visible:
            fused = self._blender.blend_images(layers, visible, alignment, self._fuse_luminances)
            return fused, render_view(config, fused, layers, visible.image, alignment)
        gray = layers.render_image(alignment)
        white_hot = apply_palette(gray, "white_hot")
        return white_hot, white_hot if config.palette == "white_hot" else apply_palette(gray, config.palette)

    def _measure_temperatures(
        self, thermal: Frame, alignment: Alignment, config: FusionConfig
    ) -> np.ndarray | None:
        """Return the aligned temperatures, or None. Sets `_temperature_fault`."""
        try:
            temperatures_c = compute_temperatures(thermal, config)
        except InputError as error:
            self._temperature_fault = Fault(Level.WARN, FaultCode.IMPLAUSIBLE_TEMPERATURE, str(error))
            return None
        self._temperature_fault = None
        return None if temperatures_c is None else align_temperatures(temperatures_c, alignment)

    def _fuse_luminances(
        self, thermal: np.ndarray, visible: np.ndarray, standalone: bool = False
    ) -> np.ndarray:
        """Return the network's output or, if that fails, the mean of its inputs. Sets `_inference_fault`."""
        model = self.model  # Another thread may replace it during inference.
        try:
            fused = model.fuse_luminances(thermal, visible, self.config.theta, standalone)
        except RuntimeError as error:  # For example, CUDA is out of memory. The pilot still needs an image.
            message = f"{model.name} failed: {get_first_line(error)}"
            self._inference_fault = Fault(Level.WARN, FaultCode.INFERENCE_FAILED, message)
            return average_luminances(thermal, visible)
        self._inference_fault = None
        return fused


def _compensate_alignment(pair: FramePair, alignment: Alignment | None) -> Alignment:
    """Return the alignment between this pair's two exposures. It must have a thermal frame."""
    assert pair.thermal
    if pair.visible:
        visible_size = pair.visible.size
    else:  # The output keeps the geometry that it had before the visible camera was lost.
        visible_size = alignment.sizes[1] if alignment else pair.thermal.size
    alignment = select_alignment((pair.thermal.size, visible_size), alignment)
    return alignment.compensate_motion(pair.motion, pair.visible.stamp_ns) if pair.visible else alignment


def _prepare_thermal(blender: Blender, thermal: Frame, config: FusionConfig) -> ThermalLayers:
    if config.black_hot:
        thermal = replace(
            thermal, image=-thermal.image if thermal.image.dtype.kind == "f" else ~thermal.image
        )
    return blender.prepare_thermal(thermal, config.plain)


def _level_frame(fused: FusedFrame, attitude: ImuSample | None) -> FusedFrame:
    """Return the frame with its roll removed, if the intrinsics and the attitude are known."""
    if fused.camera is None or attitude is None or attitude.world_from_sensor is None:
        return replace(fused, status=replace(fused.status, levelled=False))
    image, camera = level_image(fused.frame.image, fused.camera, attitude.world_from_sensor)
    status = replace(fused.status, levelled=True, rendered=True)
    mapping = make_level_mapping(fused.camera, attitude.world_from_sensor)
    if point := status.hottest_point:
        ((x, y),) = mapping(np.array([[point.x, point.y]])).tolist()
        status = replace(status, hottest_point=point._replace(x=x, y=y))
    return replace(
        fused,
        frame=replace(fused.frame, image=image),
        status=status,
        camera=camera,
        rendered_from_unrendered=mapping,
    )
