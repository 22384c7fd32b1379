"""Estimation of the homography from thermal pixels to visible pixels."""
