"""Expressions evaluated for all nodes at once, against CasADi's own interpreter."""

import casadi as ca
import numpy as np

from hmpc_ros.planning.native import codegen
from hmpc_ros.planning.rti.batched import Batched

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
