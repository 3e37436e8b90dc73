"""Flies the quadrotor. Takes every setting of docs/settings.md as name:=value."""

from hmpc_ros.nodes.launching import launch_description
from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    return launch_description(system="quadrotor")
