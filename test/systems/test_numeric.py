from concurrent.futures import ThreadPoolExecutor

import casadi as ca
import numpy as np

from hmpc_ros.systems.numeric import Numeric


def test_a_thread_that_cuts_in_does_not_spoil_an_evaluation():
    a, b = ca.SX.sym("a"), ca.SX.sym("b")
    add = Numeric([a, b], [a + b])

    class Interrupted:
        def __array__(self, *_, **__):
            with ThreadPoolExecutor(1) as pool:
                assert pool.submit(add, [10], [20]).result()[0] == 30
            return np.array([2.0])

    assert add([1], Interrupted())[0] == 3
