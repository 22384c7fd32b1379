"""The ground positions of tracked objects, on the assumption that the ground is flat."""
