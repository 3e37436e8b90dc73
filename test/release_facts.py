"""What a version of the package offers, gathered through nothing but what release 0.1 (aac991f) documented.

test_release.py compares today's answers with that release's. To write those again, with its tree in RELEASE:

    PYTHONPATH=RELEASE:RELEASE/test:test python -P test/release_facts.py RELEASE
"""

import contextlib
import inspect
import io
import json
import pkgutil
import re
import runpy
import sys
import tempfile
from pathlib import Path
from unittest import mock

import casadi as ca
import numpy as np

import hmpc_ros
from hmpc_ros.cli.main import main
from hmpc_ros.systems.goals import Errors

FIXTURES = Path(__file__).parent / "fixtures"
STORED = FIXTURES / "release-1"
# Named by the release's docs, examples and launch files, or by the signature of `System.errors`.
DOCUMENTED = (
    "arguments:parse_assignments",
    "control.patterns:Pattern",
    "identify.pipeline:Options",
    "logs.flight:read_flight",
    "logs.reader:LogOptions",
    "logs.reader:read_log",
    "logs.recorder:Recorder",
    "logs.state_log:StateLogWriter",
    "residuals.wording:describe",
    "settings:Settings",
    "systems.goals:CostSettings",
    "systems.goals:Errors",
    "systems.goals:Setpoint",
    "systems.quadrotor:Quadrotor",
    "views.animation:Track",
    "views.animation:animate_flights",
    "views.terminal:TerminalView",
)
COMMANDS = ("demo", "fly", "experiment", "simulate", "identify", "fit", "view", "bench", "test")
SYSTEMS = ("quadrotor", "planar", "pendulum1", "pendulum2", "pendulum3")
NODES = ("plant", "controller", "learner", "target")
_NOT_OFFERED = r"/_|/rosout|parameter|type_description|plant publishes /diagnostics"  # private, unused, or rclpy's own
_EIGHT = {"mismatch": "gusty", "reference": "figure8"}
FLIGHTS = {
    "mlp": _EIGHT,
    "rough": {"config": "rough", "residual": "sparse"},
    "rates": _EIGHT | {"output": "rates", "residual": "bias"},
    "planar": {"system": "planar", "residual": "none", "mismatch": "large"},
    "pendulum": {"system": "pendulum1", "residual": "sparse"},
    "own": {"system": "release_facts:Sled", "goal": [2, 1, 0], "actual.mass": 3},
}


class Sled(hmpc_ros.System):
    """Overrides all that the release documented. It slides along the world's x and z, and carries a wheel."""

    coordinates = ("along", "up", "wheel")
    velocities = ("half_speed", "climb", "spin")
    controls = ("push", "lift", "torque")
    angles = ("wheel",)
    network_inputs = ("slip",)
    defaults = {"cost.max_speed": 2.5, "rate": 50}  # noqa: RUF012

    class Constants(hmpc_ros.Constants):
        mass: float = 2.0

    def acceleration(self, state, control):
        return control / self.constants.mass

    def control_limits(self):
        return [-8, -8, -8], [8, 8, 8]

    def kinematics(self, state):
        return ca.vertcat(2 * state[3], state[4], state[5])

    def position(self, state):
        return ca.vertcat(state[0], 0, state[1])

    def errors(self, state, control, acceleration, goal, cost):
        offset = cost.position**0.5 * (self.position(state) - goal.position)
        return Errors(of_state=ca.vertcat(offset, 10 * (state[2] - 1), 5 * state[3:]), of_effort=0.5 * acceleration)

    def terms(self, state, control):
        return [hmpc_ros.Term("lightness", control, spread=0.5, drift=0.01, is_bias=False)]

    def features(self, state, control):
        return super().features(state, control) | {"slip": state[3] - state[5]}

    def acceleration_scale(self):
        return np.array([1.0, 1.0, 4.0])

    def outline(self, state):
        return self.locate(state) + np.array([[[-0.75, 0, 0], [0.75, 0, 0]]])


class Leashed(Sled):
    """Adds to the default cost, where `Sled` replaces it."""

    def errors(self, state, control, acceleration, goal, cost):
        usual = super(Sled, self).errors(state, control, acceleration, goal, cost)
        return usual._replace(of_state=ca.vertcat(usual.of_state, cost.position**0.5 * state[0], state[5]))


def paths():
    return [*(f"hmpc_ros:{name}" for name in hmpc_ros.__all__), *(f"hmpc_ros.{path}" for path in DOCUMENTED)]


def arguments(function):
    """Each as `name`, or `name=default`. Those that must be named follow a `*`."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    words = []
    for parameter in parameters:
        word = {parameter.KEYWORD_ONLY: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "") + parameter.name
        if parameter.default is not parameter.empty:
            is_plain = isinstance(parameter.default, str | int | float | tuple | None)
            word += f"={parameter.default!r}" if is_plain else "=..."
        words.append(word)
    return words


def interface(path):
    """The arguments of a function, or of a class and of each of its public members."""
    thing = pkgutil.resolve_name(path)
    members = {"()": arguments(thing)}
    for owner in getattr(thing, "__mro__", ()):
        if owner.__module__.startswith("hmpc_ros"):
            for name in [*vars(owner), *inspect.get_annotations(owner)]:
                if not name.startswith(("_", "model_config")):
                    member = getattr(thing, name, None)
                    members[name] = arguments(member) if inspect.isroutine(member) else []
    return members


def flat(values, prefix=""):
    result = {}
    for name, value in values.items():
        result |= flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return result


def settings(**given):
    """Every setting and constant, by its dotted name."""
    from hmpc_ros.systems.registry import system_class

    made = hmpc_ros.make_settings(**given)
    kind = system_class("quadrotor-rates" if made.output == "rates" else made.system)
    values = made.model_dump(mode="json", exclude={"config"})
    return flat(values | {"nominal": kind(**made.nominal).constants.model_dump(mode="json")})


def variants():
    return {
        **{system: {"system": system} for system in SYSTEMS},
        **{config: {"config": config} for config in ("crazyflie", "px4-x", "rotorpy", "rough")},
        "rates": {"output": "rates"},
        "external": {"plant": "external"},
        "stored": {"config": str(FIXTURES / "config-1.yaml")},
    }


def flags(command):
    """With their choices, which follow them in braces."""
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main([command, "--help"])
    listed = "\n".join(re.findall(r"^  (-.*?)(?:  |$)", text.getvalue(), re.MULTILINE))
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z][\w-]*|(?<=[{,])[a-z0-9]+(?=[,}])", listed)))


def console_scripts(root):
    with mock.patch("setuptools.setup") as setup:
        runpy.run_path(str(root / "setup.py"))
    return dict(line.split(" = ") for line in setup.call_args.kwargs["entry_points"]["console_scripts"])


def start_graph(rig):
    rig.fly("lockstep:=true", "residual:=sparse", "out:=flight")
    rig.wait_for(lambda: "learned" in rig.reports["learner"] and rig.reports["controller"] and rig.reports["target"])


def graph(rig):
    """What each node publishes, subscribes to, serves and reports."""
    queries = {
        "publishes": rig.node.get_publisher_names_and_types_by_node,
        "subscribes": rig.node.get_subscriber_names_and_types_by_node,
        "serves": rig.node.get_service_names_and_types_by_node,
    }
    facts = set()
    for node, namespace in rig.node.get_node_names_and_namespaces():
        if namespace == rig.namespace and node in NODES:
            facts |= {f"{node} reports {key}" for key in rig.reports[node]}
            for verb, query in queries.items():
                facts |= {f"{node} {verb} {name} {kinds[0]}" for name, kinds in query(node, namespace)}
    return sorted(fact.replace(f"{rig.namespace}/", "") for fact in facts if not re.search(_NOT_OFFERED, fact))


def predictions():
    """Each stored model's accelerations, at one arbitrary state."""
    found = {}
    for path in [*sorted(FIXTURES.glob("models/*.json")), STORED / "identified.json"]:
        model = hmpc_ros.load_model(path)
        state, control = np.linspace(0.1, 0.9, model.system.state_size), np.linspace(1, 2, len(model.system.controls))
        found[path.name] = model.acceleration(state, control).tolist()
    return found


def recorded_flight():
    from hmpc_ros.logs.flight import read_flight

    flight = read_flight(FIXTURES / "recording")
    return [len(flight.segments[0].states), *flight.segments[0].states.mean(axis=0)]


def drawn_state_log():
    with contextlib.redirect_stdout(io.StringIO()) as text:
        assert main(["view", str(STORED / "states.log"), "--terminal"]) == 0
    return text.getvalue().splitlines()[-2:]


def write_state_log(path):
    from hmpc_ros.logs.state_log import StateLogWriter

    with StateLogWriter(path) as log:
        log.title("Episode 1")
        log.target([4.5, 4.0])
        for step in range(4):
            log.state(0.05 * step, [0.5 * step, 0.4 * step, -0.2])
        log.message("model 2 admitted")


def fly(name, changes=None):
    return hmpc_ros.fly(hmpc_ros.make_settings(FLIGHTS[name] | (changes or {}), duration=2, seed=7))


def errors(flight):
    return flight.errors[19::20].round(9).tolist()


def write(release):
    import rclpy
    from ros_rig import Rig

    assert Path(hmpc_ros.__file__).is_relative_to(release)
    (STORED / "states.log").unlink(missing_ok=True)
    write_state_log(STORED / "states.log")
    with tempfile.TemporaryDirectory() as folder:
        main(["simulate", "pendulum1", "--noise", "0.01", "--out", f"{folder}/log.csv"])
        columns = ["--positions", "x", "--angles", "theta1", "--input", "force"]
        main(["identify", f"{folder}/log.csv", *columns, "--out", f"{folder}/found"])
        (STORED / "identified.json").write_bytes(Path(folder, "found/model.json").read_bytes())
        rclpy.init()
        with contextlib.closing(Rig(Path(folder))) as rig, contextlib.ExitStack() as first:
            first.callback(rig.leave)
            start_graph(rig)
            rig.wait_for(lambda: float(rig.reports["target"]["flight_time_s"]) > 10)  # long after discovery
            topics = graph(rig)
            stop_graph(rig)
    defaults = {key: value for key, value in settings().items() if not key.startswith("nominal.")}
    facts = {
        "interfaces": {path: interface(path) for path in paths()},
        "defaults": defaults,
        "variants": {
            name: {key: value for key, value in settings(**given).items() if defaults.get(key, ...) != value}
            for name, given in variants().items()
        },
        "flags": {command: flags(command) for command in COMMANDS},
        "scripts": {"console": console_scripts(release)},
        "graph": {node: [fact for fact in topics if fact.startswith(node)] for node in NODES},
        "predictions": predictions(),
        "logs": {"recording": recorded_flight(), "states": drawn_state_log()},
        "errors": {name: errors(fly(name)) for name in FLIGHTS},
    }
    groups = (
        f' "{group}": {{\n' + ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in entries.items()) + "\n }"
        for group, entries in facts.items()
    )
    (STORED / "facts.json").write_text("{\n" + ",\n".join(groups) + "\n}\n")


def stop_graph(rig):
    rig.processes["fly"].terminate()
    rig.wait_for(lambda: rig.processes["fly"].poll() is not None)


if __name__ == "__main__":
    write(Path(sys.argv[1]).resolve())
