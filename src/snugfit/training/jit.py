"""How snugfit's kernels are compiled."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import llvmlite.binding
import numba
from numba.core import codegen

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_SHARED: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    # Full fastmath would assume that nothing is NaN, and so remove the checks for divergence.
    "fastmath": {"contract", "reassoc"},
    # Kernels allocate nothing, and threads that share an array would fight over its refcount.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


def vector_registers(triple: str, features: str) -> tuple[int, int]:
    """The float32 lanes in a vector register, and the number of registers, for an LLVM target."""
    present = features.split(",")
    if "+avx512f" in present:
        return 16, 32
    if "+avx" in present:
        return 8, 16
    return 4, 32 if triple.startswith(("aarch64", "arm64")) else 16


def _target_registers() -> tuple[int, int]:
    """The registers that numba compiles for, unless `SNUGFIT_VECTORS`, such as 16x32, is set."""
    forced = {f"{a}x{b}": (a, b) for a, b in ((4, 16), (4, 32), (8, 16), (16, 32))}
    features = getattr(numba.config, "CPU_FEATURES", None)
    if features is None:
        features = codegen.get_host_cpu_features()
    found = vector_registers(llvmlite.binding.get_process_triple(), features)
    return forced.get(os.environ.get("SNUGFIT_VECTORS", ""), found)


LANES, REGISTERS = _target_registers()
_SOURCES = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]


def kernel(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Compile a function that only other kernels call. It compiles faster without a wrapper."""
    options: dict[str, Any] = _SHARED | {"no_cpython_wrapper": True}
    return cast(Callable[_Arguments, _Result], numba.njit(**options)(function))


def entry(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Compile, at first use, a function that Python calls too, and keep it on disk."""
    # numba names its cache file after this. By itself it would miss a change to a kernel in another
    # file, and fail to read an index that an older snugfit left behind.
    function.__qualname__ += f"_{_DIGEST}_{LANES}x{REGISTERS}"
    compiled = numba.njit(**_SHARED)(function)
    with suppress(RuntimeError):  # With no folder that it may write to, numba has no cache.
        compiled.enable_caching()
    return cast(Callable[_Arguments, _Result], compiled)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function that kernels call, whose body is written as LLVM instructions."""
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))
