"""Flies behind PX4 or ArduPilot. Takes every setting of docs/reference/settings.md as name:=value."""

from hmpc_ros.libraries import exit_if_missing
from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    exit_if_missing(with_mavlink=True)
    from hmpc_ros import launch_description

    return launch_description(plant="mavlink")
