"""Records NumPy calls as an ONNX graph. It knows only the calls that predicting makes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import TensorProto, helper, numpy_helper

_UFUNCS = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.minimum: "Min",
    np.maximum: "Max",
    np.matmul: "MatMul",
    np.absolute: "Abs",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.tanh: "Tanh",
    np.sin: "Sin",
    np.floor: "Floor",
    np.rint: "Round",
}
_MORE_OUTPUTS = {"StringSplit": ["counts"], "Unique": ["firsts", "places"]}
_TESTS = {
    np.isnan: "IsNaN",
    np.invert: "Not",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
    np.equal: "Equal",
    np.greater_equal: "GreaterOrEqual",
    np.less_equal: "LessOrEqual",
}


@dataclass
class Graph:
    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)
    numbers: Iterator[int] = field(default_factory=count)

    def constant(self, values: Any, dtype: Any = None) -> "Traced":
        array, name = np.asarray(values, dtype), f"snugfit/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return Traced(self, name, array.dtype)

    def node(self, operator: str, inputs: Sequence[Any], dtype: Any, **settings: Any) -> "Traced":
        """Inputs that are not traced become constants."""
        names = [(one if isinstance(one, Traced) else self.constant(one)).name for one in inputs]
        name = settings.pop("output", f"snugfit/{operator}_{next(self.numbers)}")
        outputs = [name, *(f"{name}_{more}" for more in _MORE_OUTPUTS.get(operator, ()))]
        self.nodes.append(helper.make_node(operator, names, outputs, **settings))
        return Traced(self, name, np.dtype(dtype))

    def branch(self, compute: Callable[[], "Traced"]) -> Any:
        """The nodes that `compute` adds, as a graph of their own for an `If`."""
        outer, self.nodes = self.nodes, []
        result = self.node("Identity", [compute()], float)
        output = helper.make_tensor_value_info(result.name, TensorProto.DOUBLE, None)
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, result.name, [], [output])


@dataclass(frozen=True, eq=False)
class Traced(NDArrayOperatorsMixin):
    """Stands for an array. Calls that would overwrite it return a new one."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]

    def __array_ufunc__(self, ufunc: Any, _: str, *inputs: Any, out: Any = None) -> Any:
        if ufunc is np.remainder:
            return inputs[0] - np.floor(inputs[0] / inputs[1]) * inputs[1]
        if ufunc is np.add and self.dtype == object:
            return self.graph.node("StringConcat", self._alike(inputs), object)
        if ufunc in _TESTS:
            return self.graph.node(_TESTS[ufunc], self._alike(inputs), bool)
        return self.graph.node(_UFUNCS[ufunc], self._alike(inputs), self.dtype)

    def __array_function__(self, function: Any, _: Any, inputs: Any, settings: Any) -> "Traced":
        if function is np.concatenate:
            return self.graph.node("Concat", inputs[0], self.dtype, axis=settings.get("axis", 0))
        assert function is np.where
        like = next(one for one in inputs[1:] if isinstance(one, Traced))
        return self.graph.node("Where", [inputs[0], *like._alike(inputs[1:])], like.dtype)

    def pick_from(self, table: Any, axis: int) -> "Traced":
        """`table.take(self, axis)`. NumPy gives no way to intercept that call."""
        return self.graph.constant(table).take(self, axis)

    def astype(self, dtype: Any, copy: bool = True) -> "Traced":
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.graph.node("Cast", [self], dtype, to=code)

    def take(self, places: Any, axis: int) -> "Traced":
        return self.graph.node("Gather", [self, places], self.dtype, axis=axis)

    def reshape(self, *shape: int) -> "Traced":
        return self.graph.node("Reshape", [self, shape], self.dtype)

    def sum(self, axis: int, keepdims: bool = False) -> "Traced":
        return self.graph.node("ReduceSum", [self, [axis]], self.dtype, keepdims=int(keepdims))

    def max(self, axis: int, keepdims: bool = False) -> "Traced":
        return self.graph.node("ReduceMax", [self, [axis]], self.dtype, keepdims=int(keepdims))

    def split(self, mark: str, count: int) -> list[Any]:
        """The first `count` parts of each text, with empty texts where it has fewer."""
        # With no rows there would be no parts to take, so one row is added for the time being.
        texts: Any = np.concatenate([self, np.array([""], object)])
        parts = self.graph.node("StringSplit", [texts + mark * count], object, delimiter=mark)
        parts = self.graph.node("Slice", [parts, [0], [-1]], object)
        return [parts.take(at, axis=1) for at in range(count)]

    def look_up(self, values: dict[Any, Any], otherwise: float) -> "Traced":
        """`values.get` of each element. It goes by way of integers, which every runtime can map."""
        places = self.graph.node(
            "LabelEncoder",
            [self],
            np.int64,
            domain="ai.onnx.ml",
            keys_tensor=numpy_helper.from_array(np.array(list(values), self.dtype)),
            values_tensor=numpy_helper.from_array(np.arange(len(values), dtype=np.int64)),
            default_tensor=numpy_helper.from_array(np.array([len(values)], np.int64)),
        )
        return places.pick_from(np.array([*values.values(), otherwise], float), 0)

    def look_up_or(self, values: dict[str, float], search: Callable[[Any], Any]) -> "Traced":
        """As `look_up`, with `search` for the other texts. It runs only if there are some."""
        found: Any = self.look_up(values, math.inf)
        is_other = found == math.inf
        others = self.graph.node("ReduceSum", [is_other.astype(np.int64)], np.int64, keepdims=0)

        def searched() -> Any:
            distinct = self.graph.node("Unique", [self.kept_where(is_other)], object, sorted=1)
            places = Traced(self.graph, f"{distinct.name}_places", np.dtype(np.int64))
            return np.where(is_other, search(distinct).take(places, 0), found)

        return self.graph.node(
            "If",
            [others >= 1],
            float,
            then_branch=self.graph.branch(searched),
            else_branch=self.graph.branch(lambda: found),
        )

    def kept_where(self, chosen: Any) -> "Traced":
        """With an empty text in place of the others."""
        return self.graph.node("Where", [chosen, *self._alike([self, ""])], object)

    def matches(self, pattern: str) -> Any:
        return self.graph.node("RegexFullMatch", [self], bool, pattern=pattern)

    def search(self, values: Mapping[str, float], margin: str, otherwise: Any) -> Any:
        """The value of the pattern that each text matches, with `margin` on both of its sides.

        No text may match two. The patterns are laid out in a square, so that one test for each row
        and each column finds the place.
        """
        if not values:
            return otherwise
        patterns, side = list(values), math.isqrt(len(values)) + 1

        def among(some: list[str]) -> Any:
            return self.matches(f"{margin}(?:{'|'.join(some)}){margin}").astype(np.int64)

        starts = range(0, len(patterns), side)
        place: Any = sum(among(patterns[at : at + side]) * (at + 1) for at in starts)
        place += sum(among(patterns[at::side]) * at for at in range(1, min(side, len(patterns))))
        return np.where(
            place >= 1, place.pick_from(np.array([0.0, *values.values()]), 0), otherwise
        )

    def must_hold(self, rule: str) -> Any:
        """Zeros to add to a result, which fail with `rule` if any of these truth values is false.

        ONNX has no way to raise, so a node of that name looks beyond the end of a table.
        """
        return self.graph.node("Gather", [np.zeros(1), (~self).astype(np.int64)], float, name=rule)

    def _alike(self, inputs: Sequence[Any]) -> list["Traced"]:
        return [
            one if isinstance(one, Traced) else self.graph.constant(one, self.dtype)
            for one in inputs
        ]
