"""Records NumPy calls as an ONNX graph. It knows only the calls that predicting makes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper, numpy_helper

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
_TESTS = {
    np.isnan: "IsNaN",
    np.equal: "Equal",
    np.greater_equal: "GreaterOrEqual",
    np.less_equal: "LessOrEqual",
}


@dataclass
class Graph:
    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)

    def constant(self, values: Any, dtype: Any = None) -> "Traced":
        array, name = np.asarray(values, dtype), f"snugfit/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return Traced(self, name, array.dtype)

    def node(self, operator: str, inputs: Sequence[Any], dtype: Any, **settings: Any) -> "Traced":
        """Inputs that are not traced become constants."""
        names = [(one if isinstance(one, Traced) else self.constant(one)).name for one in inputs]
        name = settings.pop("output", f"snugfit/{operator}_{len(self.nodes)}")
        outputs = [name, f"{name}_counts"] if operator == "StringSplit" else [name]
        self.nodes.append(helper.make_node(operator, names, outputs, **settings))
        return Traced(self, name, np.dtype(dtype))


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
        parts = self.graph.node("StringSplit", [self + mark * count], object, delimiter=mark)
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

    def must_match(self, pattern: str, rule: str) -> Any:
        """Zeros to add to a result, which fail with `rule` if a text does not match `pattern`.

        ONNX has no way to raise, so a node of that name looks beyond the end of a table.
        """
        matches = self.graph.node("RegexFullMatch", [self], bool, pattern=pattern)
        place = self.graph.node("Not", [matches], bool).astype(np.int64)
        return self.graph.node("Gather", [np.zeros(1), place], float, name=rule)

    def _alike(self, inputs: Sequence[Any]) -> list["Traced"]:
        return [
            one if isinstance(one, Traced) else self.graph.constant(one, self.dtype)
            for one in inputs
        ]
