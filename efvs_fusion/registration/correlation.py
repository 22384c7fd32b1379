"""Local correlation of two feature maps, and the subpixel position and shape of its peaks."""

from typing import NamedTuple

import numpy as np

from efvs_fusion.utils.jit import compile_kernel

# In cells, or their squares.
PEAK_RADIUS = 2
MIN_PEAK_VARIANCE = 0.25
UNIFORM_PEAK_VARIANCE = 2  # Of a uniform distribution over 2 * PEAK_RADIUS + 1 displacements.
MIN_WINDOW_ENERGY = 1e-6


class Peaks(NamedTuple):
    means: np.ndarray  # (N, 2) x and y displacements, in cells.
    information: np.ndarray  # (N, 2, 2)
    masses: np.ndarray  # (N,) probability of each peak within its search area.


def correlate_windows(
    queries: np.ndarray,
    references: np.ndarray,
    query_cells: np.ndarray,
    reference_cells: np.ndarray,
    window_radius: int,
    search_radius: int,
) -> np.ndarray:
    """Return the (N, S, S) cosine similarities of each query window at the S x S displacements searched.

    The maps are (rows, columns, channels) float32 and zero outside. The cells are (N, 2) x and y.
    """
    size = np.array(references.shape[1::-1])
    margin = window_radius + search_radius
    scores = np.empty((len(query_cells), 2 * search_radius + 1, 2 * search_radius + 1), np.float32)
    _correlate_windows(
        _pad_rows(queries, window_radius),
        _pad_rows(references, margin),
        np.ascontiguousarray(query_cells),
        np.ascontiguousarray(reference_cells.clip(0, size - 1)),
        2 * window_radius + 1,
        queries.shape[2],
        scores,
    )
    return scores


def fit_peaks(logits: np.ndarray) -> Peaks:
    """Fit a Gaussian to the softmax of each of (N, S, S) `logits`, around its maximum."""
    count = len(logits)
    means, covariances, masses = np.zeros((count, 2)), np.zeros((count, 3)), np.zeros(count)
    _compute_peak_moments(np.exp(logits), means, covariances, masses)
    xx, xy, yy = covariances.T
    spread = np.hypot((xx - yy) / 2, xy)
    # Subtract the precision of a uniform distribution, so that a flat peak carries no information.
    major, minor = (
        (1 / ((xx + yy) / 2 + sign * spread).clip(min=MIN_PEAK_VARIANCE) - 1 / UNIFORM_PEAK_VARIANCE).clip(
            min=0
        )
        for sign in (1, -1)
    )
    # The covariance's own axes, in closed form, which is much faster than np.linalg.eigh.
    scale = (major - minor) / 2 / spread.clip(min=np.finfo(float).eps)
    mean, difference = (major + minor) / 2, scale * (xx - yy) / 2
    information = np.stack([mean + difference, scale * xy, scale * xy, mean - difference], axis=1)
    return Peaks(means, information.reshape(-1, 2, 2), masses)


def _pad_rows(features: np.ndarray, margin: int) -> np.ndarray:
    """Return the padded map as (rows, columns * channels), in which a window's row is contiguous."""
    padded = np.pad(features, ((margin, margin), (margin, margin), (0, 0)))
    return padded.reshape(len(padded), -1)


@compile_kernel
def _correlate_windows(
    queries: np.ndarray,
    references: np.ndarray,
    query_cells: np.ndarray,
    reference_cells: np.ndarray,
    window_side: int,
    channel_count: int,
    scores: np.ndarray,
) -> None:
    length = window_side * channel_count
    side = scores.shape[1]
    query = np.empty(window_side * length, np.float32)
    # One column of windows, with its rows packed, so that each window is one long vector.
    strip = np.empty((window_side + side - 1) * length, np.float32)
    for index in range(len(scores)):
        left, top = query_cells[index]
        for row in range(window_side):
            source = queries[top + row, left * channel_count :]
            target = query[row * length :]
            for offset in range(length):
                target[offset] = source[offset]
        query_energy = np.float32(0)
        for offset in range(len(query)):
            query_energy += query[offset] * query[offset]

        left, top = reference_cells[index]
        for x in range(side):
            for row in range(window_side + side - 1):
                source = references[top + row, (left + x) * channel_count :]
                target = strip[row * length :]
                for offset in range(length):
                    target[offset] = source[offset]
            for y in range(side):
                window = strip[y * length :]
                product = energy = np.float32(0)
                for offset in range(len(query)):
                    product += query[offset] * window[offset]
                    energy += window[offset] * window[offset]
                scores[index, y, x] = product / np.sqrt(query_energy * energy + MIN_WINDOW_ENERGY)


@compile_kernel
def _compute_peak_moments(
    likelihoods: np.ndarray, means: np.ndarray, covariances: np.ndarray, masses: np.ndarray
) -> None:
    side = likelihoods.shape[1]
    for index in range(len(likelihoods)):
        peak_y, peak_x = divmod(likelihoods[index].argmax(), side)
        mass = sum_x = sum_y = sum_xx = sum_xy = sum_yy = 0.0
        for y in range(max(peak_y - PEAK_RADIUS, 0), min(peak_y + PEAK_RADIUS + 1, side)):
            for x in range(max(peak_x - PEAK_RADIUS, 0), min(peak_x + PEAK_RADIUS + 1, side)):
                likelihood = likelihoods[index, y, x]
                mass += likelihood
                sum_x += likelihood * x
                sum_y += likelihood * y
                sum_xx += likelihood * x * x
                sum_xy += likelihood * x * y
                sum_yy += likelihood * y * y

        mean_x = sum_x / mass
        mean_y = sum_y / mass
        means[index, 0] = mean_x - side // 2
        means[index, 1] = mean_y - side // 2
        covariances[index, 0] = sum_xx / mass - mean_x**2
        covariances[index, 2] = sum_yy / mass - mean_y**2
        covariances[index, 1] = sum_xy / mass - mean_x * mean_y
        # If the maximum is on the border of the search area, the true peak may be outside it.
        if 0 < peak_x < side - 1 and 0 < peak_y < side - 1:
            masses[index] = mass / likelihoods[index].sum()
