"""The geometry of the registration networks' inputs and outputs. This module does not import PyTorch."""

FEATURE_STRIDE = 4  # The feature at (row, column) describes the pixel at FEATURE_STRIDE * (row, column).
INVERSE_TEMPERATURE = 20.0  # Scales the dot product of two features to a log-likelihood.
SEARCH_RADIUS = 5  # In feature cells, along each axis.
QUERY_STRIDE = 2  # In feature cells. Adjacent features are highly correlated, so not all are matched.
WINDOW_SIZE = 128  # The side of `window`'s input, in pixels.
