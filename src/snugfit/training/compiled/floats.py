"""float32 arithmetic that vectorizes: exp and log without library calls, and no denormals."""

import math
import platform
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from snugfit.training.compiled.vectors import FLOAT, WORD, Value, emitted
from snugfit.training.jit import intrinsic, kernel

F = np.float32
ZERO, ONE = F(0), F(1)
_LN2 = F(np.log(2))
_SQRT_HALF_BITS = F(np.sqrt(0.5)).view(np.int32)

FLUSH_DENORMALS = 0x8040
"""The flush-to-zero and denormals-are-zero bits of x86's MXCSR register."""
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


@intrinsic
def _reinterpret(_: Any, value: Any) -> Any:
    """A float32's bits as an int32, or the reverse."""
    result = types.int32 if value == types.float32 else types.float32

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(value), emit


def exponential(x: Value) -> Value:
    """`2**n * exp(rest)`, the latter by its series. Saturates beyond +-80."""
    x = x.at_least(-80).at_most(80)
    # Adding 1.5 * 2**23 rounds to a whole number, and leaves it in the lowest bits.
    shifted = x * (1 / math.log(2)) + (1.5 * 2**23 + 127)
    rest = x - (shifted - (1.5 * 2**23 + 127)) * math.log(2)
    series = x.like(1 / 720)
    for power in range(5, -1, -1):
        series = series * rest + 1 / math.factorial(power)
    return series * (shifted.cast("bitcast", WORD) << 23).cast("bitcast", FLOAT)


exp = emitted(exponential, types.float32)


@kernel
def log(x: np.float32) -> np.float32:
    """For a finite `x > 0`, as `2**n * m` with `m` near 1, and `log m = 2 atanh((m-1)/(m+1))`."""
    n = np.int32(_reinterpret(x) - _SQRT_HALF_BITS) >> 23
    m = _reinterpret(np.int32(_reinterpret(x) - (n << 23)))
    s = (m - ONE) / (m + ONE)
    square = s * s
    series = F(2) + square * (F(2 / 3) + square * (F(2 / 5) + square * F(2 / 7)))
    return F(F(np.int32(n)) * _LN2 + s * series)


@intrinsic
def swap_float_mode(_: Any, keep: Any, add: Any) -> Any:
    """Set this thread's MXCSR to `(old & keep) | add`, and return the old value.

    Strong decay drives weights into the denormal range, where x86 runs many times slower. Other
    processors do not, and there this does nothing.
    """

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        slot = cgutils.alloca_once_value(builder, cgutils.int32_t(0))

        def call(name: str) -> None:
            if _IS_X86:
                kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
                function = cgutils.get_or_insert_function(builder.module, kind, name)
                builder.call(function, [builder.bitcast(slot, cgutils.voidptr_t)])

        call("llvm.x86.sse.stmxcsr")
        old = builder.load(slot)
        builder.store(builder.or_(builder.and_(old, arguments[0]), arguments[1]), slot)
        call("llvm.x86.sse.ldmxcsr")
        return old

    return types.int32(types.int32, types.int32), emit
