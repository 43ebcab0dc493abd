"""How snugfit's kernels are compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba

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
_SOURCES = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]


def kernel(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Compile a function that only other kernels call. Leaving out Python's way in saves time."""
    options: dict[str, Any] = _SHARED | {"no_cpython_wrapper": True}
    return cast(Callable[_Arguments, _Result], numba.njit(**options)(function))


def entry(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Compile, at first use, a function that Python calls too, and keep it on disk."""
    # numba names its cache file after this. By itself it would miss a change to a kernel in another
    # file, and fail to read an index that an older snugfit left behind.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(**_SHARED)(function)
    with suppress(RuntimeError):  # With no folder that it may write to, numba has no cache.
        compiled.enable_caching()
    return cast(Callable[_Arguments, _Result], compiled)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function that kernels call, whose body is written as LLVM instructions."""
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))
