"""The generated part of kernels/cem.c."""

import casadi as ca

from hmpc_ros.planning.cem import noise_shape, penalty, sampling
from hmpc_ros.planning.cem.expressions import Expressions, Part
from hmpc_ros.planning.costs.instant import GIVEN_SIZE, IS_LAST
from hmpc_ros.planning.limits.packed import TIGHTEST
from hmpc_ros.planning.limits.walls import FLOOR_FACE, UNUSED, WALLS
from hmpc_ros.planning.native.codegen import LaneCode
from hmpc_ros.planning.native.kernel_model import NETWORK_LIMITS

# Samples are many, so unlike the intervals of a horizon they fill the widest registers.
WIDEST_LANES = "#ifdef __AVX512F__\n#define LANES 16\n#endif\n"
_SHARED = {
    noise_shape: "NUDGE MIN_CURVATURE AT_LIMIT HOLD LEAST_SPAN",
    penalty: "PACE MAX_SHIFT",
    sampling: "MAX_DEVIATION MAX_GROWTH MAX_LEAD UNSETTLED WINDOWS",
}


def generate(expressions: Expressions) -> tuple[LaneCode, int]:
    """The code, and how many constants a node has: the parts of its errors that are the same for all samples."""
    problem, limits, setpoint = expressions.problem, expressions.limits, expressions.setpoint
    # Only the last node's walls hold the point where the vehicle could stop, so no other works that out.
    errors, walls = ca.SX(expressions.errors.output), slice(len(limits.scales) - 2, len(limits.scales))
    last_walls, errors[walls] = errors[walls], ca.substitute(errors[walls], limits.given[IS_LAST], 0)
    (errors, last_walls), symbols, constants = ca.extract_parametric(
        [errors, last_walls], ca.vertcat(setpoint, problem.tunable), {"extract_trivial": True}
    )
    node, fixed = expressions.features.inputs, {"constants": ca.vertcat(*symbols)}
    parts = {
        "features": expressions.features,
        "state_rate": expressions.state_rate,
        "node_constants": Part({"setpoint": setpoint}, ca.vertcat(*constants)),
        "errors": Part(node | {"acceleration": expressions.errors.inputs["acceleration"]} | fixed, errors),
        "last_wall_errors": Part(node | fixed, last_walls),
        "prepare": Part(problem.limits.inputs, ca.vertcat(problem.limits.point, limits.leeways)),
        "excesses": Part(node | {"setpoint": setpoint}, limits.excess),
    }
    code = LaneCode(
        problem.tunable,
        NX=problem.system.state_size,
        NU=len(problem.system.controls),
        NA=len(problem.system.velocities),
        NZ=expressions.features.output.numel(),
        NR=setpoint.numel(),
        NK=len(constants),
        NL=len(limits.scales),
        STATE_ERRORS=expressions.error_counts[0],
        EFFORT_ERRORS=expressions.error_counts[1],
        MOVES=sampling.MULTIPLES.shape[1],
        GIVEN_SIZE=GIVEN_SIZE,
        WALLS=WALLS,
        WALL_SIZE=len(UNUSED),
        FLOOR_FACE=FLOOR_FACE,
        TIGHTEST=TIGHTEST,
        **{name: getattr(module, name) for module, names in _SHARED.items() for name in names.split()},
        **NETWORK_LIMITS,
    )
    for name, (inputs, output) in parts.items():
        code.add_function(name, inputs, {"result": ca.densify(output)}, shared={"coefficients", "constants"})
    return code, len(constants)
