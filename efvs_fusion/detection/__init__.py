"""Object detection in the fused image, and tracking from frame to frame."""
