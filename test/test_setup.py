"""./run and hmpc_ros.libraries, in a copy of the clone. pip is a stub, so nothing here needs a network."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hmpc_ros import libraries
from hmpc_ros.cli.test import count_tests_run

ROOT = Path(__file__).parents[1]
SYSTEM_PYTHON = os.path.realpath(sys._base_executable)
LIBRARIES = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
STUBS = {
    "venv.py": """
import os, sys
os.execv(sys.executable, [sys.executable, "-I", "-m", "venv", "--without-pip", *sys.argv[1:]])
""",
    "pip.py": """
import os, pathlib, sys
words = " ".join(sys.argv[1:])
print(words, file=open(os.environ["PIP_CALLS"], "a"))
script = pathlib.Path(sys.prefix, "bin", "hmpc")
script.write_text('#!/bin/sh\\necho hmpc "$@"\\n')
script.chmod(0o755)
sys.exit(os.environ.get("PIP_FAILS_ON", "nothing") in words)
""",
}


class Clone:
    def __init__(self, folder):
        self.root, self.stubs, self._calls = folder / "my clone", folder / "stubs", folder / "pip-calls"
        self.venv = self.root / ".venv"
        for name in ("requirements", "resource", "launch"):
            shutil.copytree(ROOT / name, self.root / name)
        (self.root / "hmpc_ros").mkdir()
        package = ("hmpc_ros/__init__.py", "hmpc_ros/libraries.py", "hmpc_ros/moved.py")
        for name in ("run", "setup.py", "setup.cfg", "pyproject.toml", "package.xml", *package):
            shutil.copy(ROOT / name, self.root / name)
        self.stubs.mkdir()
        for name, text in STUBS.items():
            (self.stubs / name).write_text(text)

    def shell(self, command, **environment):
        self._calls.write_text("")
        base = {"PATH": os.defpath, "PYTHON": SYSTEM_PYTHON, "PYTHONPATH": self.stubs, "PIP_CALLS": self._calls}
        base["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")  # some builds of Python need it
        options = {"cwd": self.root, "env": base | environment, "capture_output": True, "text": True}
        return subprocess.run(["bash", "-c", command], check=False, **options)

    def python(self, code, *, before="true", **environment):
        """Runs the system's Python without the system's own packages, which differ between machines."""
        return self.shell(f'{before} && "$PYTHON" -S -c "$CODE"', CODE=code, **environment)

    @property
    def pip_calls(self):
        return self._calls.read_text()

    def install_with_ros(self):
        assert self.shell("./run --install", ROS_DISTRO="jazzy").returncode == 0
        for name in ("casadi", "typing_extensions"):
            (self.venv / LIBRARIES / f"{name}.py").write_text("origin = 'venv'")

    def add_system_numpy(self, version):
        (self.stubs / "numpy.egg-info").write_text(f"Metadata-Version: 2.1\nName: numpy\nVersion: {version}\n")


@pytest.fixture
def clone(tmp_path):
    return Clone(tmp_path)


def test_run_installs_once_and_then_needs_no_network_even_for_the_tests(clone):
    assert clone.shell("./run fly a:=1").stdout == "hmpc fly a:=1\n"
    assert (clone.venv / "COLCON_IGNORE").exists()
    assert clone.shell("./run && ./run test").stdout == "hmpc\nhmpc test\n"
    assert not clone.pip_calls


def test_flying_needs_no_lint_tool_and_the_tests_do(clone):
    first = clone.shell("./run", PIP_FAILS_ON="test.txt")
    assert (first.stdout, "warning" in first.stderr) == ("hmpc\n", True)
    assert clone.shell("./run").stdout == "hmpc\n"
    assert not clone.pip_calls
    assert clone.shell("./run test", PIP_FAILS_ON="test.txt").returncode == 2
    assert clone.shell("./run test").stdout == "hmpc test\n"


@pytest.mark.parametrize("command", ["./run", "./run --install", 'eval "$(./run --env)"'])
def test_a_failed_install_fails_and_is_not_taken_for_done(clone, command):
    for _ in range(2):
        failed = clone.shell(command, PIP_FAILS_ON="--editable")
        assert (failed.returncode, failed.stdout) == (2, "")
        assert failed.stderr.splitlines()[-1].startswith("error: pip failed")
    assert clone.shell(command).returncode == 0


def test_a_failed_update_is_not_taken_for_done_when_the_change_is_undone(clone):
    clone.shell("./run; cp requirements/core.txt kept; echo new >> requirements/core.txt")
    assert clone.shell("./run", PIP_FAILS_ON="--editable").returncode == 2
    assert clone.shell("mv kept requirements/core.txt; ./run").returncode == 0
    assert "--editable" in clone.pip_calls


def test_a_missing_python_fails_under_eval_too(clone):
    failed = clone.shell('eval "$(./run --env)"', PYTHON="python2.1")
    assert (failed.returncode, failed.stderr.count("\n")) == (2, 1)


@pytest.mark.parametrize("change", ["flavour", "version", "interpreter", "numpy"])
def test_venv_is_made_afresh_when_what_is_beneath_it_changes(clone, change):
    clone.install_with_ros()
    (clone.venv / "old").touch()
    if change == "version":
        (clone.venv / LIBRARIES).parent.rename(clone.venv / "lib/python3.9")
    elif change == "interpreter":
        (clone.venv / "bin/python").unlink()
        (clone.venv / "bin/python").symlink_to(shutil.which("true"))
    elif change == "numpy":
        clone.add_system_numpy("2.0.99")
    assert clone.shell("./run", ROS_DISTRO="" if change == "flavour" else "jazzy").stdout == "hmpc\n"
    assert not (clone.venv / "old").exists()


def test_a_named_python_is_remembered(clone):
    clone.shell("./run")
    assert clone.shell("./run", PYTHON="").stdout == "hmpc\n"
    assert not clone.pip_calls


def test_the_python_of_ros_is_preferred_to_the_first_on_the_path(clone):
    for name, text in {"ros2": f"#!{clone.stubs}/ros/python3\n", "python3": "#!/bin/sh\nexit 1\n"}.items():
        (clone.stubs / name).write_text(text)
        (clone.stubs / name).chmod(0o755)
    (clone.stubs / "ros").mkdir()
    (clone.stubs / "ros/python3").symlink_to(SYSTEM_PYTHON)
    assert clone.shell("./run", PYTHON="", ROS_DISTRO="jazzy", PATH=f"{clone.stubs}:{os.defpath}").stdout == "hmpc\n"


def test_a_python_that_cannot_load_the_sourced_rclpy_is_refused(clone):
    (clone.stubs / "rclpy.py").write_text("import _rclpy_of_another_python")
    assert "PYTHON=" in clone.shell("./run", ROS_DISTRO="jazzy").stderr
    assert not clone.venv.exists()


@pytest.mark.parametrize(("version", "wanted"), [("1.26.4", "numpy==1.26.4"), ("1.21.5", "numpy<2")])
def test_beside_ros_every_install_keeps_a_numpy_that_suits_it(clone, version, wanted):
    clone.add_system_numpy(version)
    clone.install_with_ros()
    assert {call.split()[-1] for call in clone.pip_calls.splitlines()} == {wanted}


def test_eval_shows_other_programs_nothing_but_casadi(clone):
    changes = clone.shell('diff <(env) <(eval "$(./run --env)" && env)', ROS_DISTRO="jazzy").stdout
    assert set(re.findall(r"^> (\w+)=", changes, re.MULTILINE)) <= {"HMPC_VENV", "PYTHONPATH"}
    assert f"HMPC_VENV={clone.venv}\n" in changes
    assert all(path.endswith(".venv/lent") for path in re.findall(r"^> PYTHONPATH=(.*)", changes, re.MULTILINE))
    assert [link.resolve() for link in (clone.venv / "lent").iterdir()] == [clone.venv / LIBRARIES / "casadi"]


def test_the_systems_python_sees_venv_once_it_imports_the_package(clone):
    clone.install_with_ros()
    (clone.stubs / "system").mkdir()
    (clone.stubs / "system/typing_extensions.py").write_text("origin = 'system'")
    code = f"""
import importlib.util, os, site, sys
site.getsitepackages = lambda: [{str(clone.stubs / "system")!r}]
sys.path += site.getsitepackages()
import typing_extensions
assert importlib.util.find_spec("casadi") is None
before = dict(os.environ)
import hmpc_ros, casadi, typing_extensions
print(casadi.origin, typing_extensions.origin, before == os.environ)
"""
    assert clone.python(code).stdout == "venv venv True\n"
    assert clone.python(code, HMPC_VENV="/deleted/.venv").stdout == "venv venv True\n"


def test_the_copy_that_colcon_installs_finds_the_clones_venv_and_a_plain_build_does_not(clone, tmp_path):
    clone.install_with_ros()
    build = [sys.executable, "setup.py", "build", "--build-base", tmp_path / "build"]
    install = ["install", "--root", tmp_path, "--install-lib", "/installed", "--single-version-externally-managed"]
    subprocess.run([*build, *install], cwd=clone.root, check=True, capture_output=True)
    code = "import hmpc_ros, casadi; print(casadi.origin)"
    assert clone.python(code, before="cd ../installed").stdout == "venv\n"

    subprocess.run(build, cwd=clone.root, check=True, capture_output=True)
    assert "./run --env" in clone.python(code, before="cd ../build/lib").stderr
    assert clone.python(code, before='eval "$(./run --env)" && cd ../build/lib', ROS_DISTRO="jazzy").stdout == "venv\n"


@pytest.mark.parametrize("state", ["absent", "unfinished", "wheels"])
@pytest.mark.parametrize("code", ["import hmpc_ros, casadi", "from hmpc_ros.libraries import *; exit_if_missing()"])
def test_missing_libraries_get_one_line_with_the_fix(clone, state, code):
    if state != "absent":
        clone.shell("./run", **({"ROS_DISTRO": "jazzy", "PIP_FAILS_ON": "--editable"} if state == "unfinished" else {}))
        (clone.venv / LIBRARIES / "casadi.py").touch()
    failed = clone.python(code, ROS_DISTRO="jazzy")
    assert failed.returncode
    assert re.fullmatch(r"error: hmpc_ros needs .*casadi.*my clone/run' --install\n", failed.stderr)


def test_only_the_autopilots_launch_file_needs_pymavlink(monkeypatch):
    monkeypatch.setattr(libraries, "missing", lambda: ["pymavlink", "serial", "pyarrow"])
    libraries.exit_if_missing()
    with pytest.raises(SystemExit, match=r"lacks: pymavlink, serial\."):
        libraries.exit_if_missing(with_mavlink=True)


def test_a_users_own_import_error_keeps_its_traceback(clone):
    assert "No module named 'misspelt'" in clone.python("import hmpc_ros, misspelt").stderr


def test_every_requirement_is_looked_for():
    required = re.findall(r"^[\w-]+", (ROOT / "requirements/core.txt").read_text(), re.MULTILINE)
    modules = {"pyyaml": "yaml", "python-dateutil": "dateutil", "pillow": "PIL", "pyserial": "serial"}
    modules["python-calamine"] = "python_calamine"
    assert {modules.get(name, name) for name in required} == set(libraries.MODULES)


@pytest.mark.parametrize(
    ("cases", "count"),
    [
        ("", 0),
        ('<testcase name="a"><skipped/></testcase>', 0),
        ('<testcase name="pytest.missing_result"><failure/></testcase>', 0),
        ('<testcase name="a"/><testcase name="b"><skipped/></testcase>', 1),
    ],
)
def test_only_tests_that_ran_are_counted(tmp_path, cases, count):
    assert count_tests_run(tmp_path / "pytest.xml") == 0
    (tmp_path / "pytest.xml").write_text(f"<testsuite>{cases}</testsuite>")
    assert count_tests_run(tmp_path / "pytest.xml") == count
