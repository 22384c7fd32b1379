"""The `efvs` command. Handlers import NumPy, OpenCV, PyTorch and rclpy lazily, so that `--help` is fast."""
