"""ROS messages to and from the core's types, for rclpy's classes and the `rosbags` library's alike."""
