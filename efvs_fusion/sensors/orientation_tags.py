"""The orientation tags of image and video files."""

import numpy as np

# Each EXIF orientation as FFmpeg's display matrix: a stored (x, y), as a row, times it is the displayed one.
EXIF_DISPLAY_MATRICES = {
    2: ((-1, 0), (0, 1)),
    3: ((-1, 0), (0, -1)),
    4: ((1, 0), (0, -1)),
    5: ((0, 1), (1, 0)),
    6: ((0, 1), (-1, 0)),
    7: ((0, -1), (-1, 0)),
    8: ((0, -1), (1, 0)),
}


def apply_display_matrix(image: np.ndarray, matrix: object) -> np.ndarray:
    """Return the image as displayed. The (2, 2) matrix is rounded to a right angle, and may be None."""
    if matrix is None:
        return image
    (xx, xy), (yx, yy) = np.asarray(matrix).tolist()
    if abs(xy) > abs(xx):
        image, xx, yy = image.swapaxes(0, 1), yx, xy
    return np.ascontiguousarray(image[:: -1 if yy < 0 else 1, :: -1 if xx < 0 else 1])
