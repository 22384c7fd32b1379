"""Image fusion quality metrics.

Unless a function says otherwise, `sources` is the (2, H, W) uint8 luminance of the thermal and the visible
image, in that order, and `fused` or `image` is (H, W) uint8 luminance.
"""
