"""Every setting of a flight. YAML files, ROS parameters, launch arguments, help and docs all come from here."""

from dataclasses import dataclass, field
from typing import Any, Literal

from hmpc_ros.autopilot.settings import MavlinkSettings
from hmpc_ros.control.obstacles.settings import Namespaces, ObstacleList
from hmpc_ros.control.patterns import PatternSettings, ReferenceName
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.learning.settings import LearnerSettings
from hmpc_ros.planning.costs.total import CostSettings
from hmpc_ros.planning.problem import PlannerSettings
from hmpc_ros.planning.registry import PlannerName
from hmpc_ros.plants.settings import SimSettings
from hmpc_ros.residuals.model import ResidualKind
from hmpc_ros.schema import Section, Vector3, setting
from hmpc_ros.systems.registry import CHOICES, DEFAULT


@dataclass
class Kept:
    """What was built from settings, and from which inputs. It counts for nothing in ==, and a pickle leaves it out."""

    inputs: Any = field(default=None, compare=False)
    built: Any = field(default=None, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Kept, ()


class Settings(Section):
    """Build these with `make_settings`, which also applies the config file and the system's own defaults."""

    system: str = setting(DEFAULT, f"{CHOICES}.")
    controller: PlannerName = setting("casadi", "The planner. casadi is the real-time iteration.")
    residual: ResidualKind = setting("mlp", "What is learned in flight. none is plain MPC.")
    mismatch: Literal["slight", "none", "large", "gusty", "fitted"] = setting(
        "slight", "How the simulated plant differs. With a model from hmpc fit, the default is fitted: that vehicle."
    )
    plant: Literal["sim", "external", "mavlink"] = setting(
        "sim", "With external, something else publishes state. mavlink flies behind PX4 or ArduPilot."
    )
    reference: ReferenceName = setting(
        "goal", "What to fly until a target comes. Unless plant is sim, the default is hold."
    )
    config: str = setting("", "A YAML file of settings, or the name of one in config/. Arguments win over it.")
    model: str = setting("", "A model file to start from.")
    out: str = setting("", "A new folder for the recording, the last model and the picture.")
    duration: float = setting(0.0, "Flight time. 0 runs until Ctrl-C.", "s", ge=0)
    rviz: bool | Literal["auto"] = setting("auto", "auto opens rviz2 where it is installed and there is a display.")
    ghost: bool | Literal["auto"] = setting(
        "auto", "Simulate a second vehicle under plain MPC, to compare. auto does so where rviz2 opens."
    )
    namespace: str = setting("", "The namespace of the nodes, topics and services.")
    seed: int = setting(0, "Seeds the gusts, the noise, the network and CEM.", ge=0)
    goal: Vector3 = setting((1.0, 0.0, 0.0), "The point for reference:=goal.", "m")
    obstacles: ObstacleList = setting(
        (), "What to keep clear of, as a list such as [{shape: sphere, position: [2, 0, 1], radius: 0.5}]."
    )
    neighbours: Namespaces = setting(
        (), "The namespaces of vehicles to keep clear of, such as [uav1, uav2]. Its own is skipped."
    )
    task: str = setting("", "Your own cost terms and limits: a subclass of hmpc_ros.Task, as module:Class.")
    task_parameters: dict[str, Any] = setting(
        {}, "Its parameters, such as task_parameters.point. They may change in flight."
    )
    output: Literal["forces", "rates"] = setting("forces", "A multirotor's command: rotor forces, or thrust and rates.")
    rate: float = setting(100.0, "How often states come.", "Hz", ge=5, le=1000)
    lockstep: bool = setting(False, "Run on simulated time, with each node waiting for the others. Repeatable.")
    priority: int = setting(
        10, "The controller's real-time priority, if the system allows it. With 0 it asks for none.", ge=0, le=98
    )
    use_sim_time: bool = setting(
        False, "As in any node: take the time from /clock. Control runs on the states' stamps."
    )
    nominal: dict[str, Any] = setting({}, "The model's constants, such as nominal.mass, or just mass.")
    actual: dict[str, Any] = setting({}, "The simulated plant's constants, on top of the mismatch.")
    pattern: PatternSettings = PatternSettings()
    planner: PlannerSettings = PlannerSettings()
    cost: CostSettings = CostSettings()
    learner: LearnerSettings = LearnerSettings()
    safety: SafetySettings = SafetySettings()
    sim: SimSettings = SimSettings()
    mavlink: MavlinkSettings = MavlinkSettings()
    _vehicle: Kept = Kept()  # for vehicle.py alone
