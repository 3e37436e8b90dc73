"""Our objects, to and from ROS messages."""
