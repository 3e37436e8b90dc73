"""Expressions evaluated for all nodes at once, against CasADi's own interpreter."""

import casadi as ca
import numpy as np
import pytest

from hmpc_ros import System, fly, make_settings
from hmpc_ros.planning.native import codegen
from hmpc_ros.planning.rti.batched import Batched, at_nodes

BINARY = "ADD SUB MUL DIV FMAX FMIN AND OR IF_ELSE_ZERO CONSTPOW LT LE EQ NE POW ATAN2 FMOD COPYSIGN HYPOT REMAINDER"
X, Y = ca.SX.sym("x", 3), ca.SX.sym("y")


def assert_as_casadi(outputs, x, y):
    batched = Batched({"x": X, "nothing": ca.SX(0, 1), "y": Y}, outputs, len(x))
    batched.given["x"][:], batched.given["y"][:, 0] = x, y
    with np.errstate(all="ignore"):
        batched.run()
    for found, output in zip(batched.found, outputs, strict=True):
        function = ca.Function("reference", [X, Y], [output])
        np.testing.assert_allclose(found, [function(*node).full() for node in zip(x, y, strict=True)], 1e-5, 1e-5)


def test_every_operation_computes_what_casadi_does_even_one_with_no_compiled_form():
    binary = {getattr(ca, f"OP_{name}") for name in BINARY.split()}
    operations = [op for op in [*codegen._TEMPLATES, ca.OP_ERFINV] if op != ca.OP_ASSIGN]
    results = [ca.SX.binary(op, X, ca.repmat(Y, 3)) if op in binary else ca.SX.unary(op, X) for op in operations]
    assert_as_casadi(results, np.outer([0, 0, 1, -1, 2, 0.5, -3], [1, 0.25, -0.5]), [0, 1, 0, -1, 2, 3, 2])


def test_shared_sums_constants_zeros_and_bare_inputs_keep_their_places():
    shared = X[0] + X[1] + Y
    matrix = ca.SX(2, 3)
    matrix[0, 1], matrix[1, 0], matrix[1, 2] = shared + X[2] + ca.sin(shared) + shared, 2.5, X[1]
    random = np.random.default_rng(0)
    assert_as_casadi([matrix, shared, ca.cumsum(X * Y)], random.normal(size=(5, 3)), random.normal(size=5))


TABLE = ca.interpolant("drag", "linear", [[-10, -1, 0, 1, 10]], [-8, -0.5, 0, 0.5, 8])


@pytest.mark.parametrize(
    ("expression", "is_batched"),
    [(TABLE(Y), False), (1 / (1 + ca.exp(-100 * Y)), False), (ca.tanh(50 * Y) * ca.exp(X[0]), True)],
)
def test_a_lookup_table_and_a_steep_logistic_are_left_to_casadi(expression, is_batched):
    outputs, states = [expression, ca.jacobian(expression, Y)], [-3.0, -0.01, 0.5, 3.0]
    nodes = at_nodes({"given": X, "state": Y}, outputs, len(states))
    nodes.given["state"][:, 0] = states
    nodes.run()
    assert isinstance(nodes, Batched) == is_batched
    for found, output in zip(nodes.found, outputs, strict=True):
        function = ca.Function("reference", [X, Y], [output])
        np.testing.assert_allclose(found, [function(0, state).full() for state in states], 1e-5, 1e-5)


class TabledCart(System):
    coordinates, velocities, controls = ("x",), ("v",), ("f",)

    def control_limits(self):
        return [-5.0], [5.0]

    def acceleration(self, state, control):
        return control[0] - TABLE(state[1])


def test_a_system_with_a_lookup_table_flies():
    settings = make_settings(system=TabledCart.name, goal=[3, 0, 0], duration=4, residual="none", mismatch="none")
    assert fly(settings).errors[-1] < 0.001
