"""Overlays for the operator: boxes, pitch ladder and fault banners. `fused/image` never carries them."""
