"""The fusion stage: one color image from a thermal and a visible image."""
