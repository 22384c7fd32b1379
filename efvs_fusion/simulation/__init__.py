"""A simulated runway approach through fog, with two cameras, an IMU and ground truth."""
