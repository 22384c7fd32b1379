"""Readers and writers for bags, videos, image directories and label files."""
