"""What rviz2 shows, and where its camera starts. None of it imports ROS."""
