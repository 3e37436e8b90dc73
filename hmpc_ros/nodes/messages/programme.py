"""The settings `reference`, `goal` and `pattern`, as the target node tells them to a controller."""

from rcl_interfaces.msg import ParameterEvent
from rclpy.parameter import Parameter, parameter_value_to_python

from hmpc_ros.control.goal import Programme
from hmpc_ros.control.journal import programme_of
from hmpc_ros.settings.names import nested

PROGRAMME_TOPIC = "_programme"


def programme_message(programme: Programme) -> ParameterEvent:
    values = {"reference": programme.reference, "goal": list(programme.goal)}
    values |= {f"pattern.{name}": value for name, value in programme.pattern}
    parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
    return ParameterEvent(new_parameters=parameters)


def read_programme(message: ParameterEvent) -> Programme:
    values = {entry.name: parameter_value_to_python(entry.value) for entry in message.new_parameters}
    return programme_of(nested(values))
