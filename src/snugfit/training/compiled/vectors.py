"""Vector arithmetic for kernels, written with Python's operators and emitted as LLVM instructions.

numba cannot be told to keep values in vector registers, and on a short row its loops spend as long
checking for overlap as they do computing. A formula over `Value`s has neither problem.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partialmethod
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils

from snugfit.training.jit import LANES, intrinsic

FLOAT, WORD, INDEX = ir.FloatType(), cgutils.int32_t, cgutils.intp_t
LINE = 16
"""The float32s in a cache line."""

Pointer = Any
"""In a kernel, what `address` returns."""


def _shaped(element: Any, lanes: int) -> Any:
    return ir.VectorType(element, lanes) if lanes > 1 else element


class Value:
    """A number, a vector or a pointer in the code being emitted. Numbers spread to fit vectors."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw
        is_vector = isinstance(raw.type, ir.VectorType)
        self.lanes: int = raw.type.count if is_vector else 1
        self.element = raw.type.element if is_vector else raw.type

    def new(self, raw: Any) -> "Value":
        return Value(self.builder, raw)

    def like(self, other: "Value | float") -> "Value":
        if isinstance(other, Value):
            return other.spread(self.lanes)
        return self.new(self.element(other)).spread(self.lanes)

    def spread(self, lanes: int) -> "Value":
        if self.lanes >= lanes:
            return self
        empty = _shaped(self.element, lanes)(None)
        first = self.new(self.builder.insert_element(empty, self.raw, WORD(0)))
        return first.pick(first, [0] * lanes)

    def pick(self, other: "Value", lanes: Sequence[int]) -> "Value":
        """These lanes, counted through this vector and then the other."""
        mask = ir.Constant(ir.VectorType(WORD, len(lanes)), list(lanes))
        return self.new(self.builder.shuffle_vector(self.raw, other.raw, mask))

    def _pair(self, other: "Value | float") -> tuple[Any, Any]:
        right = self.like(other)
        return self.spread(right.lanes).raw, right.raw

    def _apply(self, name: str, other: "Value | float") -> "Value":
        if self.element == FLOAT:
            # With a flag of its own, it is spared the reordering that kernels allow.
            emit = getattr(self.builder, "f" + name)
            return self.new(emit(*self._pair(other), flags=["contract"]))
        return self.new(getattr(self.builder, name)(*self._pair(other)))

    def _compare(self, how: str, other: "Value | float") -> "Value":
        emit = self.builder.fcmp_ordered if self.element == FLOAT else self.builder.icmp_signed
        return self.new(emit(how, *self._pair(other)))

    __sub__, __truediv__ = partialmethod(_apply, "sub"), partialmethod(_apply, "div")
    __mul__, __xor__ = partialmethod(_apply, "mul"), partialmethod(_apply, "xor")
    __lshift__, __rshift__ = partialmethod(_apply, "shl"), partialmethod(_apply, "lshr")
    __and__ = partialmethod(_apply, "and_")
    __lt__, __gt__ = partialmethod(_compare, "<"), partialmethod(_compare, ">")
    equals = partialmethod(_compare, "==")

    def __add__(self, other: "Value | float") -> "Value":
        if self.raw.type.is_pointer:
            offset = other.raw if isinstance(other, Value) else INDEX(other)
            return self.new(self.builder.gep(self.raw, [offset]))
        return self._apply("add", other)

    def where(self, yes: "Value", no: "Value | float") -> "Value":
        return self.new(self.builder.select(self.raw, *yes.spread(self.lanes)._pair(no)))

    def at_most(self, limit: "Value | float") -> "Value":
        return (self > limit).where(self.like(limit), self)

    def at_least(self, limit: "Value | float") -> "Value":
        return (self < limit).where(self.like(limit), self)

    def cast(self, how: str, element: Any) -> "Value":
        return self.new(getattr(self.builder, how)(self.raw, _shaped(element, self.lanes)))

    def call(self, name: str) -> "Value":
        """One of LLVM's functions of a float32, such as `sqrt`."""
        suffix = f"v{self.lanes}f32" if self.lanes > 1 else "f32"
        kind = ir.FunctionType(self.raw.type, [self.raw.type])
        function = cgutils.get_or_insert_function(
            self.builder.module, kind, f"llvm.{name}.{suffix}"
        )
        return self.new(self.builder.call(function, [self.raw]))

    def load(self, lanes: int = 1, element: Any = FLOAT) -> "Value":
        place = self.builder.bitcast(self.raw, _shaped(element, lanes).as_pointer())
        return self.new(self.builder.load(place, align=4))

    def store(self, value: "Value") -> None:
        place = self.builder.bitcast(self.raw, value.raw.type.as_pointer())
        self.builder.store(value.raw, place, align=4)

    def zeros(self, lanes: int) -> "Value":
        return self.new(FLOAT(0)).spread(lanes)


class Variable:
    """A `Value` that changes in a loop. LLVM keeps it in registers."""

    def __init__(self, first: Value) -> None:
        self._first, self._slot = first, cgutils.alloca_once(first.builder, first.raw.type)
        first.builder.store(first.raw, self._slot)

    def get(self) -> Value:
        return self._first.new(self._first.builder.load(self._slot))

    def set(self, value: Value) -> None:
        value.builder.store(value.raw, self._slot)

    def add(self, value: Value) -> None:
        self.set(self.get() + value)


@contextmanager
def loop(start: Value | int, stop: Value, step: int = 1) -> Iterator[Value]:
    """Emit `for at in range(start, stop, step)`. Unrolling it would only slow compilation."""
    builder, module = stop.builder, stop.builder.module
    first = stop.like(start).raw
    with cgutils.for_range_slice(builder, first, stop.raw, INDEX(step)) as (at, _):
        yield stop.new(at)
        latch = builder.block
    hints = [["llvm.loop.unroll.disable"], ["llvm.loop.isvectorized", WORD(1)]]
    # A loop's metadata must begin with itself, so it cannot be shared as llvmlite would.
    node = ir.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = (node, *map(module.add_metadata, hints))
    latch.terminator.set_metadata("llvm.loop", node)


def blocks(count: Value, sizes: Sequence[int]) -> Iterator[tuple[Value, int]]:
    """Emit a loop per size, which together cover `range(count)`; yield its position and size."""
    start: Value | int = 0
    for size in sizes:
        stop = count & -size
        with loop(start, stop, size) as at:
            yield at, size
        start = stop


@contextmanager
def when(condition: Value) -> Iterator[None]:
    with condition.builder.if_then(condition.raw):
        yield


def _unpack(context: Any, builder: Any, kind: Any, raw: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        parts = zip(cast(Any, kind), cgutils.unpack_tuple(builder, raw), strict=True)
        unpacked = [_unpack(context, builder, *part) for part in parts]
        return kind.instance_class(*unpacked) if hasattr(kind, "instance_class") else unpacked
    if isinstance(kind, types.Array):
        raw = context.make_array(kind)(context, builder, raw).data
    return Value(builder, raw)


def emitted(body: Callable[..., Any], returns: Any = types.void) -> Callable[..., Any]:
    """Let kernels call `body`, which gets `Value`s, with each array as a pointer to its data."""

    def define(_: Any, *kinds: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            parts = zip(signature.args, arguments, strict=True)
            result = body(*(_unpack(context, builder, *part) for part in parts))
            return None if result is None else result.raw

        return returns(*kinds), emit

    names = ("typing_context", *inspect.signature(body).parameters)
    plain = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    define.__signature__ = inspect.Signature(plain)  # type: ignore[attr-defined]
    define.__name__ = body.__name__
    return intrinsic(define)


def elementwise(formula: Callable[..., Sequence[Value]]) -> Callable[..., None]:
    """Let kernels call `formula(count, pointers, numbers)` to apply it to `count` float32s.

    It gets a value from each pointer and then the numbers. Its results go to the first pointers,
    in order.
    """

    def body(count: Value, pointers: list[Value], numbers: list[Value]) -> None:
        for at, lanes in blocks(count, (LANES, 1)):
            places = [pointer + at for pointer in pointers]
            results = formula(*(place.load(lanes) for place in places), *numbers)
            for place, result in zip(places, results, strict=False):
                place.store(result)

    return emitted(body)


def _address(array: Value, offset: Value) -> Value:
    return array + offset


address = emitted(_address, types.CPointer(types.float32))
"""`address(array, offset)` points into a float32 array, without the checks of a slice."""


def _dot(count: Value, left: Value, right: Value) -> Value:
    total = Variable(count.zeros(1))
    sums = Variable(count.zeros(2 * LANES))
    for at, lanes in blocks(count, (2 * LANES, 1)):
        (sums if lanes > 1 else total).add((left + at).load(lanes) * (right + at).load(lanes))
    return total.get() + lane_sums([sums.get()])


dot = emitted(_dot, types.float32)
"""`dot(count, left, right)`, for two pointers."""


def lane_sums(vectors: Sequence[Value]) -> Value:
    """The sum of each vector's lanes, for one vector or for four, as a number or a vector."""
    if len(vectors) == 4:
        # Neighbours are added within each group of four lanes, which needs no slow shuffles.
        lanes = vectors[0].lanes
        even = [at + way for at in range(0, lanes, 4) for way in (0, 2, lanes, lanes + 2)]
        odd = [lane + 1 for lane in even]

        def merge(left: Value, right: Value) -> Value:
            return left.pick(right, even) + left.pick(right, odd)

        total = merge(merge(*vectors[:2]), merge(*vectors[2:]))
    else:
        (total,) = vectors
    while total.lanes > len(vectors):
        half = total.lanes // 2
        total = total.pick(total, range(half)) + total.pick(total, range(half, 2 * half))
    if len(vectors) == 1:
        return total.new(total.builder.extract_element(total.raw, WORD(0)))
    return total


@emitted
def prefetch(count: Value, pointers: list[Value]) -> None:
    """Ask for `count` float32s at each pointer ahead of their use. Any address is safe."""
    builder = count.builder
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, WORD, WORD, WORD])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    with loop(0, count, LINE) as at:
        for pointer in pointers:
            place = builder.bitcast((pointer + at).raw, cgutils.voidptr_t)
            builder.call(function, [place, WORD(0), WORD(3), WORD(1)])
