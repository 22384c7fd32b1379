"""Camera intrinsics, camera-IMU extrinsics, time offsets and attitude estimation."""
