"""Compiles a kernel once for each kind of CPU, and keeps it in the user's cache."""

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from hmpc_ros.errors import HmpcError
from hmpc_ros.files import write_atomically

KERNELS = Path(__file__).parent / "kernels"
# No -ffast-math: the kernels must be able to see a NaN.
_FLAGS = ("-O2", "-ftree-vectorize", "-fno-math-errno", "-ffp-contract=fast", "-fPIC", "-shared", "-Wno-psabi")
_AVX2 = ("-mavx2", "-mfma")
_VECTOR_FLAGS = ((), _AVX2, (*_AVX2, "-mavx512f", "-mavx512vl", "-mavx512dq"))
_loaded: dict[str, ctypes.CDLL] = {}


class KernelUnavailable(Exception):
    """The compiled path cannot be used here. The message says why."""


def cache_folder() -> Path:
    if chosen := os.environ.get("HMPC_CACHE"):
        return Path(chosen)
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hmpc_ros"
    except RuntimeError:  # a user without a home, as in a container, gets a cache that cannot be written
        return Path(os.devnull) / "hmpc_ros"


def vector_level() -> int:
    """0 for the architecture's baseline, 1 for AVX2, 2 for AVX-512."""
    return int(_load("cpu", "", ()).vector_level())


def load_kernel(name: str, generated: str) -> ctypes.CDLL:
    """`kernels/<name>.c`, after the `generated` source, as a loaded library."""
    return _load(name, generated, _VECTOR_FLAGS[vector_level()])


def _load(name: str, generated: str, vector_flags: tuple[str, ...]) -> ctypes.CDLL:
    source, flags = f'{generated}#include "{name}.c"\n', (*_FLAGS, *vector_flags)
    # The key holds the instruction set, so a cache shared between machines never gives one another's instructions.
    machine = (platform.system(), platform.machine(), *platform.libc_ver())
    files = (path.read_text("utf-8") for path in sorted(KERNELS.glob("*.[ch]")))
    key = hashlib.sha256("\0".join([source, *files, *flags, *machine]).encode()).hexdigest()[:24]
    cached = cache_folder() / f"{name}-{key}.so"
    if str(cached) not in _loaded:
        _loaded[str(cached)] = _open_cached(cached) or _build(source, flags, cached)
    return _loaded[str(cached)]


def _open_cached(path: Path) -> ctypes.CDLL | None:
    with suppress(OSError):
        # Loading a cut-off library would crash the process, so it is checked first.
        if hashlib.sha256(path.read_bytes()).digest() == path.with_suffix(".sha256").read_bytes():
            return ctypes.CDLL(str(path))
    return None


def find_compiler() -> list[str]:
    chosen = os.environ.get("CC")
    for command in [shlex.split(chosen)] if chosen else [["cc"], ["gcc"], ["clang"]]:
        if command and shutil.which(command[0]):
            return command
    raise KernelUnavailable(f"no C compiler was found{f' (CC is {chosen})' if chosen else ''}; install gcc or clang")


def _build(source: str, flags: tuple[str, ...], cached: Path) -> ctypes.CDLL:
    compiler = find_compiler()
    try:
        with tempfile.TemporaryDirectory(prefix="hmpc-kernel-") as folder:
            code, library = Path(folder) / "kernel.c", Path(folder) / cached.name
            code.write_text(source)
            command = [*compiler, *flags, f"-I{KERNELS}", str(code), "-o", str(library), "-lm"]
            result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
            if result.returncode == 0:
                _keep(library.read_bytes(), cached)
                return _open_cached(cached) or ctypes.CDLL(str(library))
    except OSError as error:
        raise KernelUnavailable(f"the kernel could not be built or loaded ({error})") from None
    complaint = next((line for line in result.stderr.splitlines() if "error" in line), f"exit {result.returncode}")
    raise KernelUnavailable(f"the C compiler {compiler[0]} failed ({complaint})")


def _keep(library: bytes, cached: Path) -> None:
    # A cache that cannot be written only costs the next start its compile time.
    with suppress(OSError, HmpcError):
        cached.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(cached, library)
        write_atomically(cached.with_suffix(".sha256"), hashlib.sha256(library).digest())
