"""The robot's static coordinate frames, as /tf_static describes them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class StaticTransform:
    parent_frame_id: str
    child_frame_id: str
    parent_from_child: np.ndarray  # (4, 4), with the translation in meters.


class TransformTree:
    """Each frame has one parent, so a new transform replaces the previous one of its child, as in tf2."""

    def __init__(self) -> None:
        self._transforms_by_child: dict[str, StaticTransform] = {}

    def add_transforms(self, transforms: Iterable[StaticTransform]) -> None:
        for transform in transforms:
            parent_id, child_id = map(_strip_slash, (transform.parent_frame_id, transform.child_frame_id))
            if parent_id and child_id and parent_id != child_id:
                self._transforms_by_child[child_id] = StaticTransform(
                    parent_id, child_id, transform.parent_from_child
                )

    def list_transforms(self) -> list[StaticTransform]:
        return list(self._transforms_by_child.values())

    def list_children(self, frame_id: str) -> list[StaticTransform]:
        parent_id = _strip_slash(frame_id)
        return [transform for transform in self.list_transforms() if transform.parent_frame_id == parent_id]

    def has_parent(self, frame_id: str) -> bool:
        return _strip_slash(frame_id) in self._transforms_by_child

    def lookup_transform(self, target_frame_id: str, source_frame_id: str) -> np.ndarray | None:
        """Return the (4, 4) target_from_source, or None unless a chain of transforms connects the frames."""
        target_ancestors = self._find_ancestors(target_frame_id)
        source_ancestors = self._find_ancestors(source_frame_id)
        if next(iter(target_ancestors)) == next(iter(source_ancestors)):  # Often a driver's placeholder.
            return None
        for frame_id, ancestor_from_source in source_ancestors.items():
            if frame_id in target_ancestors:
                return np.linalg.inv(target_ancestors[frame_id]) @ ancestor_from_source
        return None

    def _find_ancestors(self, frame_id: str) -> dict[str, np.ndarray]:
        """Return ancestor_from_frame for the frame itself and each ancestor, nearest first."""
        frame_id = _strip_slash(frame_id)
        ancestors = {frame_id: np.eye(4)}
        while transform := self._transforms_by_child.get(frame_id):
            if transform.parent_frame_id in ancestors:  # A malformed tree can contain a cycle.
                break
            ancestors[transform.parent_frame_id] = transform.parent_from_child @ ancestors[frame_id]
            frame_id = transform.parent_frame_id
        return ancestors


def _strip_slash(frame_id: str) -> str:
    """Remove the leading slash of a ROS 1 frame ID, which tf2 ignores."""
    return frame_id.removeprefix("/")
