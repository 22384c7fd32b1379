"""The four stages composed without ROS, for sequences and for single pairs."""
