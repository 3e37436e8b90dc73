"""The graph as a ROS 2 launch description."""

import atexit
import json
import os
import sys
from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch.logging import get_logger
from launch_ros.actions import Node

from hmpc_ros.errors import HmpcError, note
from hmpc_ros.nodes.launching.graph import Process, prepare_graph
from hmpc_ros.nodes.launching.restarts import RestartPolicy
from hmpc_ros.nodes.launching.runtime import discard
from hmpc_ros.schema import declared
from hmpc_ros.settings import Settings
from hmpc_ros.settings.arguments import resolve_settings
from hmpc_ros.settings.names import bare_constants, is_ours
from hmpc_ros.settings.vehicle import chosen_class
from launch import LaunchContext, LaunchDescription

_UNSET = ""


def describe(defaults: dict[str, Any]) -> LaunchDescription:
    fields = dict(declared(Settings))
    # Declared as empty, so that a default never overrides a config file or the system's own.
    arguments = [
        DeclareLaunchArgument(
            name,
            default_value=_UNSET,
            description=f"{field.description} If empty: {json.dumps(defaults.get(name, field.default))}",
        )
        for name, field in fields.items()
    ]

    def start(context: LaunchContext) -> list[Node]:
        # What was typed is checked, so that a misspelt name is caught. But a parent launch file has its own arguments.
        run_directly = Path(context.locals.current_launch_file_path).name in map(os.path.basename, sys.argv)
        typed = {word.partition(":=")[0] for word in context.argv} if run_directly else set()
        given = {
            name: value
            for name, value in context.launch_configurations.items()
            if value != _UNSET and (name in fields or name in typed or name.startswith(("nominal.", "actual.")))
        }
        try:
            settings = resolve_settings(given, defaults)
            constants = bare_constants(chosen_class(settings))
            for name, value in context.launch_configurations.items():
                if name not in given and name not in fields and is_ours(name, value, constants):
                    fix = f"write nominal.{name}" if name in constants else "check its spelling"
                    note(f"The argument {name} is left to the parent launch file. If it is meant for us, {fix}.")
            ended: set[str] = set()
            graph, restarts = prepare_graph(settings), RestartPolicy(get_logger("hmpc_ros").warning)
            atexit.register(_clean_up, graph[0].owner, restarts, ended)  # launch has no event after its last process
            return [_action(process, restarts, ended) for process in graph]
        except HmpcError as error:
            raise SystemExit(f"error: {error}") from None

    return LaunchDescription([*arguments, OpaqueFunction(function=start)])


def _clean_up(owner: str, restarts: RestartPolicy, ended: set[str]) -> None:
    """On SIGTERM, launch goes and leaves its nodes flying."""
    if ended and not restarts.has_failed:
        discard(owner)


def _action(process: Process, restarts: RestartPolicy, ended: set[str]) -> Node:
    def on_exit(event: ProcessExited, context: LaunchContext) -> Shutdown | None:
        if context.is_shutdown:
            ended.add(process.name)
        if context.is_shutdown or restarts.flight_exit_code(process.name, event.returncode) is None:
            return None
        return Shutdown(reason=f"{process.name} ended")  # which also calls off the respawn

    return Node(
        executable=process.command[0],
        arguments=process.command[1:],
        exec_name=process.name,
        name=process.name,
        namespace=None if process.namespace == "/" else process.namespace,
        ros_arguments=process.ros_arguments(),
        additional_env=process.environment,
        output="screen" if process.is_node else "log",
        on_exit=on_exit if process.is_node else None,
        respawn=process.is_node,
        respawn_delay=0.2,
    )
