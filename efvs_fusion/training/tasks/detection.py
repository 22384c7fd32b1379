"""Training of the detector: task-aligned assignment, quality focal loss and distance-IoU loss."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from efvs_fusion.config import DetectionConfig
from efvs_fusion.detection.builtin_backend import BuiltinBackend
from efvs_fusion.models.detector import DetectorNetwork, load_detector
from efvs_fusion.models.detector_spec import (
    ANCHOR_SIZE_CELLS,
    CLASS_NAMES,
    DetectorSpec,
    decode_boxes,
    make_anchor_grid,
)
from efvs_fusion.models.loading import load_hub_model
from efvs_fusion.training.datasets.detection import DetectionDataset
from efvs_fusion.training.datasets.hard_examples import mine_false_alarms
from efvs_fusion.training.datasets.mosaic import NO_CLASS_ID, MosaicSampler
from efvs_fusion.training.trainer import Recipe, TrainingStep

BACKBONE_MODEL = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
CANDIDATE_RADIUS_CELLS = 2  # An object's candidates are the cells this near its center, on every level.
ANCHORS_PER_OBJECT = 7
MAX_SQUARED_ANCHOR_DISTANCE = 5  # In units of 0.3 of the object's size.
MIN_DISTANCE_UNIT_PX = 2.5
EXCLUDED_ANCHOR_SCORE = -1e4
# A small object's IoU is low even when it is found. With the plain IoU as its target it would score too low.
TARGET_IOU_EXPONENT = 0.4
BOX_LOSS_WEIGHT = 2.5
MIN_LOSS_NORMALIZER = 10
FROZEN_NORM_PROGRESS = 0.92  # The statistics of a small batch differ from those that inference uses.


class AnchorAssignment(NamedTuple):
    """The positive anchors of a batch. Each field is (N, objects, ANCHORS_PER_OBJECT)."""

    anchor_indices: Tensor
    weights: Tensor  # Relative to the object's best anchor. 0 for an unused entry.
    target_scores: Tensor


def build_detector_network(class_names: tuple[str, ...] = CLASS_NAMES, fine_tune: bool = False) -> nn.Module:
    """Return a detector with the shipped weights if `fine_tune`, or else with an ImageNet backbone."""
    network = DetectorNetwork(DetectorSpec(class_names=class_names))
    if fine_tune:
        shipped = load_detector()
        _copy_matching_tensors(network, shipped.state_dict())
        _copy_predictors(network, shipped)
        # Once it knows both inputs, the first convolution only detects edges. It takes a sixth of each step.
        network.get_submodule("backbone.0.0").requires_grad_(not shipped.spec.has_thermal_input)
    else:
        pretrained = load_hub_model("TimmWrapperModel", BACKBONE_MODEL).timm_model.state_dict().values()
        names = network.backbone.state_dict(prefix="backbone.")
        _copy_matching_tensors(network, dict(zip(names, pretrained, strict=False)))
    return network


def _copy_matching_tensors(network: DetectorNetwork, source: dict[str, Tensor]) -> None:
    """Copy what matches in name and shape. The first convolution keeps its response to a gray image."""
    tensors = network.state_dict()
    stem_name = next(iter(tensors))
    channel_count = tensors[stem_name].shape[1]
    if source[stem_name].shape[1] != channel_count:
        source[stem_name] = (
            source[stem_name].sum(1, keepdim=True).repeat(1, channel_count, 1, 1) / channel_count
        )
    predictor_ids = {id(predictor) for predictor in network.list_predictors()}
    predictor_names = {name for name, module in network.named_modules() if id(module) in predictor_ids}
    for name, tensor in tensors.items():
        if (
            name in source
            and source[name].shape == tensor.shape
            and name.rpartition(".")[0] not in predictor_names
        ):
            tensor.copy_(source[name])


@torch.no_grad()
def _copy_predictors(network: DetectorNetwork, source: DetectorNetwork) -> None:
    """Copy the rows that predict the box and the classes that both networks have."""
    names, source_names = network.spec.class_names, source.spec.class_names
    shared_names = [name for name in names if name in source_names]
    rows = [*range(4), *(4 + names.index(name) for name in shared_names)]
    source_rows = [*range(4), *(4 + source_names.index(name) for name in shared_names)]
    # From the coarsest level, because only the finest is optional.
    for predictor, source_predictor in zip(
        network.list_predictors()[::-1], source.list_predictors()[::-1], strict=False
    ):
        for parameter, source_parameter in zip(
            predictor.parameters(), source_predictor.parameters(), strict=True
        ):
            parameter[rows] = source_parameter[source_rows]


def prepare_detector_training(
    recipe: Recipe, dataset: DetectionDataset, config: DetectionConfig, fine_tune: bool
) -> tuple[Recipe, list[MosaicSampler]]:
    """Return the recipe for the dataset's classes, and its items: the same sampler once for each scene."""
    recipe = replace(recipe, build_model=partial(build_detector_network, dataset.class_names, fine_tune))
    scene_sets = dataset.scene_sets
    if fine_tune:
        shipped_detector = BuiltinBackend(config)
        scene_sets = [mine_false_alarms(scenes, shipped_detector) for scenes in scene_sets]
    sampler = MosaicSampler(scene_sets, dataset.class_names)
    return recipe, [sampler] * sum(map(len, scene_sets))


def compute_detection_loss(
    step: TrainingStep, inputs: Tensor, background_weights: Tensor, objects: Tensor
) -> Tensor:
    """Return the classification and box loss of a batch from `MosaicSampler.sample_example`."""
    if step.progress > FROZEN_NORM_PROGRESS:
        for module in step.model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
    outputs = step.run_model(*(inputs / 255).split(1, dim=1))
    batch_size, _, height, width = inputs.shape
    anchors = _make_anchor_tensor(height, width, step.model.spec.strides, inputs.device)
    centers, sizes = decode_boxes(outputs, anchors)
    boxes = torch.cat([centers - sizes / 2, centers + sizes / 2], -1)
    logits = outputs[..., 4:]
    class_ids = objects[..., 4:].long().clamp(min=0)

    candidate_indices = _list_candidate_anchors(objects, height, width, step.model.spec.strides)
    positives = _assign_anchors(boxes, logits, anchors, objects, candidate_indices)
    target_indices = positives.anchor_indices * logits.shape[2] + class_ids
    targets = logits.new_zeros(batch_size, logits[0].numel())
    targets.scatter_reduce_(1, target_indices.flatten(1), positives.target_scores.flatten(1), "amax")
    targets = targets.view(logits.shape)

    anchor_x, anchor_y = anchors[:, :2].long().T
    anchor_weights = torch.where(targets.sum(2) > 0, 1, background_weights[:, anchor_y, anchor_x] / 255)
    class_loss = _compute_quality_focal_loss(logits, targets, anchor_weights)
    box_losses = _compute_diou_loss(_gather_anchors(boxes, positives.anchor_indices), objects[:, :, None, :4])
    box_loss = (positives.weights * box_losses).sum()
    return (class_loss + BOX_LOSS_WEIGHT * box_loss) / positives.weights.sum().clamp(min=MIN_LOSS_NORMALIZER)


@lru_cache(maxsize=1)
def _make_anchor_tensor(height: int, width: int, strides: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.from_numpy(make_anchor_grid(height, width, strides)).to(device)


def _gather_anchors(values: Tensor, anchor_indices: Tensor) -> Tensor:
    """Return (N, objects, K, C) from (N, anchors, C) values and (N, objects, K) indices."""
    indices = anchor_indices.flatten(1)[..., None].expand(-1, -1, values.shape[2])
    return values.gather(1, indices).view(*anchor_indices.shape, -1)


def _list_candidate_anchors(objects: Tensor, height: int, width: int, strides: tuple[int, ...]) -> Tensor:
    """Return the (N, objects, candidates) indices of a square of cells around each object, on each level."""
    centers = (objects[..., :2] + objects[..., 2:4]) / 2
    offsets = torch.arange(2 * CANDIDATE_RADIUS_CELLS + 1, device=objects.device)
    indices_by_level = []
    first_index = 0
    for stride in strides:
        row_count, column_count = height // stride, width // stride
        first_cells = (centers / stride).long() - CANDIDATE_RADIUS_CELLS
        columns = first_cells[..., :1].clamp(0, column_count - len(offsets)) + offsets
        rows = first_cells[..., 1:].clamp(0, row_count - len(offsets)) + offsets
        indices_by_level.append(
            first_index + (rows[..., None] * column_count + columns[..., None, :]).flatten(2)
        )
        first_index += row_count * column_count
    return torch.cat(indices_by_level, 2)


@torch.no_grad()
def _assign_anchors(
    boxes: Tensor, logits: Tensor, anchors: Tensor, objects: Tensor, candidate_indices: Tensor
) -> AnchorAssignment:
    """Assign each object the anchors that already predict it best: task-aligned assignment (Feng et al.)."""
    # The prior, which decides early in training, prefers near anchors on the level of the object's size.
    true_boxes = objects[:, :, None, :4]
    candidates = anchors[candidate_indices]
    centers = (true_boxes[..., :2] + true_boxes[..., 2:]) / 2
    sizes = true_boxes[..., 2:] - true_boxes[..., :2]
    distance_unit = (0.3 * sizes).clamp(min=MIN_DISTANCE_UNIT_PX)
    squared_distance = ((candidates[..., :2] - centers) / distance_unit).square().sum(-1)
    scale_error = (sizes.prod(-1).sqrt() / (ANCHOR_SIZE_CELLS * candidates[..., 2])).log().square()
    prior_cost = 0.5 * (squared_distance + scale_error)

    # These are (N, objects, candidates).
    class_ids = objects[..., 4:].long()
    iou = _compute_iou(_gather_anchors(boxes, candidate_indices), true_boxes)
    logit_indices = candidate_indices * logits.shape[2] + class_ids.clamp(min=0)
    class_logits = logits.flatten(1).gather(1, logit_indices.flatten(1)).view_as(iou)
    scores = 0.5 * F.logsigmoid(class_logits) + 4 * (iou + 0.05).log() - prior_cost
    is_excluded = (squared_distance > MAX_SQUARED_ANCHOR_DISTANCE) | (class_ids == NO_CLASS_ID)
    scores = scores.masked_fill(is_excluded, EXCLUDED_ANCHOR_SCORE)

    top_scores, top_indices = scores.topk(ANCHORS_PER_OBJECT)
    weights = (0.5 * (top_scores - top_scores[..., :1])).exp() * (top_scores > EXCLUDED_ANCHOR_SCORE)
    best_iou = iou.gather(2, top_indices).amax(2, keepdim=True)
    anchor_indices = candidate_indices.gather(2, top_indices)

    # An anchor that several objects select goes to the one that weights it most.
    max_weights = weights.new_zeros(boxes.shape[:2])
    max_weights.scatter_reduce_(1, anchor_indices.flatten(1), weights.flatten(1), "amax")
    weights = weights * (weights == _gather_anchors(max_weights[..., None], anchor_indices)[..., 0])
    return AnchorAssignment(anchor_indices, weights, weights * best_iou**TARGET_IOU_EXPONENT)


def _compute_quality_focal_loss(logits: Tensor, targets: Tensor, anchor_weights: Tensor) -> Tensor:
    """Return the summed quality focal loss of Li et al., with a focusing exponent of 1 instead of 2."""
    cross_entropy = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return (anchor_weights[..., None] * cross_entropy * (logits.sigmoid() - targets).abs()).sum()


def _compute_diou_loss(boxes: Tensor, true_boxes: Tensor) -> Tensor:
    """Return the distance-IoU loss of Zheng et al. for (..., 4) boxes, with broadcasting."""
    enclosing_size = boxes[..., 2:].maximum(true_boxes[..., 2:]) - boxes[..., :2].minimum(true_boxes[..., :2])
    corner_offsets = boxes - true_boxes
    center_offset = (corner_offsets[..., :2] + corner_offsets[..., 2:]) / 2
    iou = _compute_iou(boxes, true_boxes)
    return 1 - iou + center_offset.square().sum(-1) / enclosing_size.square().sum(-1)


def _compute_iou(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """Return the differentiable IoU of (..., 4) boxes as x0, y0, x1, y1, with broadcasting."""
    left_a, top_a, right_a, bottom_a = boxes_a.unbind(-1)
    left_b, top_b, right_b, bottom_b = boxes_b.unbind(-1)
    overlap_width = (right_a.minimum(right_b) - left_a.maximum(left_b)).relu()
    overlap_height = (bottom_a.minimum(bottom_b) - top_a.maximum(top_b)).relu()
    intersection = overlap_width * overlap_height
    area_a = (right_a - left_a) * (bottom_a - top_a)
    area_b = (right_b - left_b) * (bottom_b - top_b)
    return intersection / (area_a + area_b - intersection)


DETECTOR_RECIPE = Recipe(
    build_model=build_detector_network,
    sample_example=MosaicSampler.sample_example,
    compute_loss=compute_detection_loss,
    batch_size=2,
    learning_rate=1.5e-3,
    steps=14000,
    flights=12,
)
