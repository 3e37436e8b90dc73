"""A task's parameters, set on the controller's process as `ros2 param set` does."""

from pathlib import Path

import numpy as np
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter
from ros_rig import Vehicle

POINT = "task_parameters.point"


def test_a_parameter_is_checked_takes_effect_and_outlives_the_controller(rig, monkeypatch):
    def set_to(value, name=POINT):
        request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
        return rig.call("controller/set_parameters", request, SetParameters).results[0]

    def heading():
        return np.degrees(vehicle.plant.system.heading(vehicle.plant.state))

    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=":")
    rig.configure(plant="external", task="examples.camera:KeepInView", **{"safety.stale_after": 1000})
    rig.start("controller")
    vehicle = Vehicle(rig)
    vehicle.fly(0.1)
    assert "too few values" in set_to([1.0, 2.0]).reason
    assert "less than 90" in set_to(100, "task_parameters.half_angle").reason
    assert not set_to(1.0, "cost.max_speed").successful
    assert set_to([4, 1, 1]).successful
    assert set_to("[4, 2.5, 1]").successful
    vehicle.fly_until(lambda: heading() > 20)

    rig.kill("controller")
    rig.start("controller")
    vehicle.fly(1.5)
    assert heading() > 20
    reply = rig.call("controller/get_parameters", GetParameters.Request(names=[POINT]), GetParameters)
    assert list(reply.values[0].double_array_value) == [4, 2.5, 1]
