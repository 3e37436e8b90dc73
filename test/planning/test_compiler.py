"""The kernel cache, and what happens without a compiler."""

import numpy as np
import pytest

from hmpc_ros.benchmarks.speed.problem import TimedFlight, benchmark_problem, random_network
from hmpc_ros.planning.native import compiler
from hmpc_ros.planning.native.compiler import KernelUnavailable, load_kernel
from hmpc_ros.planning.registry import make_planner

ANSWER = "int answer(void) { return 42; }\n"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "a cache"
    monkeypatch.setenv("HMPC_CACHE", str(folder))
    return folder


@pytest.fixture
def restart(monkeypatch):
    """Forgets what is loaded, as a new process would, and optionally takes the compiler away."""

    def restart(cc=None):
        monkeypatch.setattr(compiler, "_loaded", {})
        if cc:
            monkeypatch.setenv("CC", cc)

    return restart


def test_a_cached_kernel_needs_no_compiler(restart):
    load_kernel("cpu", ANSWER)
    restart(cc="no-such-compiler")
    assert load_kernel("cpu", ANSWER).answer() == 42


def test_changed_source_is_compiled_again():
    assert [load_kernel("cpu", ANSWER.replace("42", text)).answer() for text in "12"] == [1, 2]


@pytest.mark.parametrize("damage", [lambda data: data[:700], lambda data: b"", lambda data: bytes(len(data))])
def test_a_damaged_cache_is_rebuilt_and_never_loaded(damage, cache, tmp_path, monkeypatch):
    load_kernel("cpu", ANSWER)
    copy = tmp_path / "copy"  # the first is mapped into this process, and must stay whole
    copy.mkdir()
    for path in cache.iterdir():
        (copy / path.name).write_bytes(damage(path.read_bytes()) if path.suffix == ".so" else path.read_bytes())
    monkeypatch.setenv("HMPC_CACHE", str(copy))
    assert load_kernel("cpu", ANSWER).answer() == 42
    assert all(path.read_bytes().startswith(b"\x7fELF") and path.stat().st_size > 700 for path in copy.glob("*.so"))


def test_a_cache_that_cannot_be_written_only_costs_time(cache):
    cache.write_text("a file, where the folder should be")
    assert load_kernel("cpu", ANSWER).answer() == 42


@pytest.mark.parametrize("difference", ["vectors", "architecture"])
def test_another_cpu_never_gets_this_ones_kernel(difference, restart, monkeypatch):
    level = compiler.vector_level()
    load_kernel("cpu", ANSWER)
    restart(cc="no-such-compiler")
    if difference == "vectors":
        monkeypatch.setattr(compiler, "vector_level", lambda: (level + 1) % 3)
    else:
        monkeypatch.setattr(compiler.platform, "machine", lambda: "riscv64")
    with pytest.raises(KernelUnavailable, match="no C compiler"):
        load_kernel("cpu", ANSWER)


def test_a_failing_compiler_is_quoted():
    with pytest.raises(KernelUnavailable, match=r"failed .*error.*broken"):
        load_kernel("cpu", "#error broken\n")


@pytest.mark.parametrize("cc", ["no-such-compiler", "false"])
def test_without_a_working_compiler_the_planner_flies_and_says_why_it_is_slow(cc, restart):
    restart(cc)
    problem = benchmark_problem()
    planner = make_planner("casadi", problem)
    assert "slow path" in planner.slow_path
    assert cc in planner.slow_path
    flown = TimedFlight(problem, random_network(problem), steps=40).fly(planner)
    assert flown.failures == 0
    assert np.max(flown.errors) < 0.6
