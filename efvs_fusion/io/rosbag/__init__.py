"""Reading and writing bags without a ROS installation."""
