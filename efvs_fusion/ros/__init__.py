"""The ROS 2 nodes and the recording player: the only package that imports rclpy."""
