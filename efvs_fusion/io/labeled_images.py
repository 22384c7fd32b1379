"""A detection data set's directory: `thermal` images, and optionally `visible` images and labels."""

from pathlib import Path

import numpy as np

from efvs_fusion.io.images import list_image_pairs, list_images, read_image
from efvs_fusion.io.labels import open_labels


class LabeledImages:
    def __init__(self, directory: Path, ignore_unnamed: bool = False) -> None:
        """`ignore_unnamed` is as for `YoloLabels`."""
        self.directory = directory
        self.has_visible = (directory / "visible").is_dir()
        self._paths_by_stem: dict[str, tuple[Path, ...]]
        if self.has_visible:
            self._paths_by_stem = dict(list_image_pairs(directory / "thermal", directory / "visible"))
        else:
            self._paths_by_stem = {stem: (path,) for stem, path in list_images(directory / "thermal").items()}
        self.stems = list(self._paths_by_stem)
        self.labels = open_labels(directory, self.stems, ignore_unnamed)

    def read_images(self, stem: str) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the raw (h, w) thermal image, and the (H, W, 3) BGR visible image if the set has them."""
        paths = self._paths_by_stem[stem]
        return read_image(paths[0], "thermal"), read_image(paths[1], "visible") if self.has_visible else None
