"""Generated C and the network's kernel, against CasADi and torch."""

import ctypes

import casadi as ca
import numpy as np
import pytest
import torch

from hmpc_ros.benchmarks.speed.problem import benchmark_problem, random_network
from hmpc_ros.learning.training import torch_network
from hmpc_ros.planning.native import codegen
from hmpc_ros.planning.native.codegen import LaneCode
from hmpc_ros.planning.native.compiler import KernelUnavailable, load_kernel
from hmpc_ros.planning.native.kernel_model import NETWORK_LIMITS, KernelModel, aligned_bytes
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.network import symbolic_network

LANES = 8
X, Y = ca.SX.sym("x"), ca.SX.sym("y")
BINARY = "ADD SUB MUL DIV FMAX FMIN AND OR IF_ELSE_ZERO CONSTPOW LT LE EQ NE POW ATAN2 FMOD COPYSIGN HYPOT REMAINDER"


def on_lanes(values):
    array = aligned_bytes(4 * np.size(values)).view(np.float32).reshape(np.shape(values))
    array[:] = values
    return array


def call(source, *arguments):
    """Compiles `source`, and calls its function `entry`."""
    addresses = [ctypes.c_void_p(each.ctypes.data) if isinstance(each, np.ndarray) else each for each in arguments]
    load_kernel("cpu", source).entry(*addresses)


def test_every_operation_computes_what_casadi_does():
    binary = {getattr(ca, f"OP_{name}") for name in BINARY.split()}
    operations = [op for op in codegen._TEMPLATES if op != ca.OP_ASSIGN]
    results = ca.vertcat(*(ca.SX.binary(op, X, Y) if op in binary else ca.SX.unary(op, X) for op in operations))
    code = LaneCode(LANES=LANES)
    code.add_function("all", {"x": X, "y": Y}, {"results": results})
    source = code.source + "void entry(float *n, lanes *x, lanes *y, lanes *out) { all(n, x, y, out); }\n"
    reference = ca.Function("reference", [X, Y], [results]).map(LANES)
    random = np.random.default_rng(0)
    cases = [([0, 0, 1, -1, 2, 2, 0.5, -3], [0, 1, 0, -1, 2, -2, 3, 2])]
    cases += [random.normal(0, size, (2, LANES)) for size in (0.01, 0.5, 3, 10) for _ in range(10)]
    for case in cases:
        x, y, found = on_lanes(case[0]), on_lanes(case[1]), on_lanes(np.zeros((len(operations), LANES)))
        call(source, code.numbers, x, y, found)
        expected = reference(x.astype(float), y.astype(float)).full()
        for op, row, wanted in zip(operations, found, expected, strict=True):
            fits = ~(np.abs(wanted) > 1e38) | np.isinf(wanted)  # in single precision
            np.testing.assert_allclose(row[fits], wanted[fits], 2e-6, 5e-7, err_msg=codegen._TEMPLATES[op])


def test_other_constants_give_the_same_source_and_other_numbers():
    first, second = LaneCode(), LaneCode()
    first.add_function("f", {"x": X}, {"y": 3 * ca.sin(X) + 3})
    second.add_function("f", {"x": X}, {"y": 5 * ca.sin(X) + 7})
    assert first.source == second.source
    assert first.numbers.tolist() != second.numbers.tolist()


def test_an_operation_without_a_compiled_form_is_refused_so_that_the_slow_path_can_fly():
    with pytest.raises(KernelUnavailable, match="no compiled form"):
        LaneCode().add_function("f", {"x": X}, {"y": ca.erfinv(X)})


NETWORK_ENTRY = """
#include "network.h"
static struct network_memory memory;
void entry(struct model *model, lanes *in, lanes *out, lanes (*slope)[NA]) {
  network_linearised(model, &memory, in, out, slope);
}
"""


@pytest.mark.parametrize("hidden", [(1,), (32, 32), (13, 7, 21), (512, 3), (9,) * 6])
def test_the_symbolic_numpy_torch_and_compiled_networks_are_one_function_with_one_jacobian(hidden):
    problem = benchmark_problem()
    network = random_network(problem, hidden)
    points = np.random.default_rng(0).normal(0, 2, (LANES, 17))
    module = torch_network(network)
    values = module(torch.tensor(points)).detach().numpy()
    slopes = np.array([torch.autograd.functional.jacobian(module, point).numpy() for point in torch.tensor(points)])

    features = ca.MX.sym("features", 17)
    output = symbolic_network(features, ca.DM(network.parameters), network.sizes)
    symbolic = ca.Function("network", [features], [output, ca.jacobian(output, features)])
    for point, value, slope in zip(points, values, slopes, strict=True):
        np.testing.assert_allclose(ca.horzcat(*symbolic(point)).full(), np.column_stack([value, slope]), atol=1e-12)
    for found, expected in zip(network.linearised(points), (values, slopes), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)

    code = LaneCode(LANES=LANES, NZ=17, NA=6, **NETWORK_LIMITS)
    model = KernelModel(code.numbers, terms=0)
    model.load(Model(problem.system, "mlp", network=network))
    value, slope = on_lanes(np.zeros((6, LANES))), on_lanes(np.zeros((17, 6, LANES)))
    call(code.source + NETWORK_ENTRY, ctypes.byref(model), on_lanes(points.T), value, slope)
    np.testing.assert_allclose(value.T, values, atol=5e-6)
    np.testing.assert_allclose(slope.T, slopes, atol=5e-6)


def test_a_network_too_wide_for_the_kernels_memory_is_refused():
    problem = benchmark_problem()
    with pytest.raises(ValueError, match="at most 512 wide"):
        KernelModel(np.zeros(1), terms=0).load(Model(problem.system, "mlp", network=random_network(problem, [513])))
