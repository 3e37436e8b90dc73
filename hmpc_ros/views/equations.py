"""A system's equations as text. They come from the very expressions that are simulated."""

from typing import Any

import casadi as ca
import sympy
from sympy.simplify.fu import TR8

from hmpc_ros.errors import HmpcError
from hmpc_ros.identify.equations.notation import Notation
from hmpc_ros.systems.base import System

DIGITS, NOTHING = 6, 1e-12
_OPERATIONS: dict[int, Any] = {
    ca.OP_ADD: lambda a, b: a + b,
    ca.OP_SUB: lambda a, b: a - b,
    ca.OP_MUL: lambda a, b: a * b,
    ca.OP_DIV: lambda a, b: a / b,
    ca.OP_NEG: lambda a: -a,
    ca.OP_SQ: lambda a: a**2,
    ca.OP_TWICE: lambda a: 2 * a,
    ca.OP_INV: lambda a: 1 / a,
    **dict.fromkeys((ca.OP_POW, ca.OP_CONSTPOW), sympy.Pow),
    **{
        getattr(ca, f"OP_{name.upper()}"): getattr(sympy, name)
        for name in ("sin", "cos", "tan", "tanh", "exp", "log", "sqrt", "atan", "atan2", "asin", "acos", "sign")
    },
    ca.OP_FABS: sympy.Abs,
    ca.OP_FMIN: sympy.Min,
    ca.OP_FMAX: sympy.Max,
}


def equations_text(system: System) -> list[str]:
    if system.is_identified:
        notation = Notation(system.coordinates, system.controls, system.first_order, system.constants.origins)
        rows = system.constants.equations
        return [notation.equation([(each.coefficient, each.factors) for each in row]) for row in rows]
    if hasattr(system, "energies"):
        return _lagrangian(system)
    state, control = system.symbols()
    names = system.coordinates + system.velocities
    rates = ca.vertcat(system.kinematics(state), system.acceleration(state, control))
    found = _in_sympy(ca.vertcat(state, control), rates, [sympy.Symbol(name) for name in names + system.controls])
    return [f"{name}' = {_text(rate)}" for name, rate in zip(names, found, strict=True)]


def _lagrangian(system: Any) -> list[str]:
    """Of a cart-pendulum: its energies, and the Euler-Lagrange equation of each coordinate."""
    state, _ = system.symbols()
    places, rates, accelerations = (
        [sympy.Symbol(name + "'" * order) for name in system.coordinates] for order in range(3)
    )
    kinetic, potential, dissipation = map(_tidy, _in_sympy(state, ca.vertcat(*system.energies(state)), places + rates))
    lines = ["L = T - V", f"T = {_text(kinetic)}", f"V = {_text(potential)}", f"D = {_text(dissipation)}", ""]
    lines.append("d/dt dL/dq' - dL/dq + dD/dq' = Q gives:")
    for index, (place, rate) in enumerate(zip(places, rates, strict=True)):
        momentum = kinetic.diff(rate)
        change = sum(momentum.diff(each) * its for each, its in zip(places + rates, rates + accelerations, strict=True))
        left = sympy.expand(change - (kinetic - potential).diff(place) + dissipation.diff(rate))
        is_commanded = not index and system.constants.input == "acceleration"
        lines.append(f"{_text(accelerations[0] if is_commanded else left)} = {0 if index else system.controls[0]}")
    return lines


def _tidy(expression: Any) -> Any:
    """With products of sines and cosines as those of sums."""
    return sympy.expand(TR8(sympy.expand(expression)))


def _text(expression: Any) -> str:
    numbers = {
        each: float(f"{each:.{DIGITS}g}") * (abs(each) > NOTHING) for each in map(float, expression.atoms(sympy.Float))
    }
    rounded = expression.xreplace(
        {sympy.Float(each): sympy.Float(value, DIGITS) if value else 0 for each, value in numbers.items()}
    )
    return str(sympy.sstr(rounded, full_prec=False)).replace("**", "^")


def _in_sympy(symbols: ca.SX, expressions: ca.SX, names: list[Any]) -> list[Any]:
    function = ca.Function("expressions", [symbols], [ca.densify(expressions)])
    work: dict[int, Any] = {}
    found = [sympy.S.Zero] * expressions.numel()
    for step in range(function.n_instructions()):
        kind, sources, targets = (
            read(step) for read in (function.instruction_id, function.instruction_input, function.instruction_output)
        )
        if kind == ca.OP_OUTPUT:
            found[targets[1]] = work[sources[0]]
        elif kind == ca.OP_INPUT:
            work[targets[0]] = names[sources[1]]
        elif kind == ca.OP_CONST:
            number = function.instruction_constant(step)
            work[targets[0]] = sympy.Integer(number) if number.is_integer() else sympy.Float(number)
        elif kind in _OPERATIONS:
            work[targets[0]] = _OPERATIONS[kind](*(work[source] for source in sources))
        else:
            raise HmpcError("The equations hold a branch or a function that cannot be printed. Leave out --equations.")
    return found
