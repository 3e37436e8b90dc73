"""The graph of processes, and the two ways to start it."""

from typing import Any


def launch_description(**defaults: Any) -> Any:
    """For a launch file: every setting is a launch argument, and `defaults` are that file's own."""
    from hmpc_ros.nodes.launching.description import describe  # `hmpc fly` runs where there is no `launch`

    return describe(defaults)
