"""A model as one ONNX file, from raw columns to predictions."""

from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from onnx import helper, numpy_helper

from snugfit.data.features import UNLISTED, Features, Input, date_cycles
from snugfit.data.read.text import BLANKS, DAY_SECONDS, TRUTH_MARKS, is_slip
from snugfit.model.tracing import Graph, Traced
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.storage import write_whole

if TYPE_CHECKING:
    from snugfit.model.model import Model

_OPSETS, _IR_VERSION = {"": 20, "ai.onnx.ml": 4}, 9
_OUTPUTS = ("prediction", "probabilities")
_ISO_DATE = r"(\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:[\d.]+)?(Z|\+00:?00)?)?)?"
_TEXT = np.dtype(object)


def export(model: "Model", features: Features, path: Path) -> None:
    if bags := [one.column.name for one in features.inputs if one.is_bag]:
        raise SnugfitError(
            f"ONNX cannot count n-grams as snugfit does, and the model learns from {listing(bags)} "
            "as free text or a sparse matrix. Serve its model file, or fit with --ignore for that."
        )
    if taken := [name for name in features.names if name in _OUTPUTS]:
        raise SnugfitError(
            f"An ONNX input cannot share an output's name, as the column {listing(taken)} would. "
            "Rename it and fit again."
        )
    graph = Graph()
    inputs = [
        Traced(graph, one.column.name, np.dtype(float) if one.column.kind == "number" else _TEXT)
        for one in features.inputs
    ]
    rows = [_features(one, given) for one, given in zip(features.inputs, inputs, strict=True)]
    values: Any = np.concatenate([part for parts in rows for part in parts])
    if model.ensemble.members:
        predictions = model.ensemble.stacked(len(features.owners)).predictions(values)
    else:
        predictions = np.isnan(values.take([0], 0)).astype(float) * 0 + model.ensemble.constant.T
    outputs = _outputs(model, graph, predictions)

    def described(one: Traced) -> Any:
        shape: list[Any] = ["rows", len(model.classes)] if one.name == "probabilities" else ["rows"]
        code = helper.np_dtype_to_tensor_dtype(one.dtype)
        return helper.make_tensor_value_info(one.name, code, shape)

    ends = ([described(one) for one in side] for side in (inputs, outputs))
    whole = helper.make_model(
        helper.make_graph(graph.nodes, "snugfit", next(ends), next(ends), graph.constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="snugfit",
        producer_version=version("snugfit"),
    )
    kinds = {one.column.name: one.column.kind for one in features.inputs}
    about = {"classes": model.classes, "columns": kinds}
    helper.set_model_props(whole, {k: msgspec.json.encode(v).decode() for k, v in about.items()})
    write_whole(path, whole.SerializeToString())


def _outputs(model: "Model", graph: Graph, predictions: Any) -> list[Traced]:
    decoder = model.decoder
    if not decoder.classes:
        numbers = decoder.in_units(predictions.take(0, axis=0))
        return [graph.node("Identity", [numbers], float, output="prediction")]
    labels = decoder.labels
    labels = labels.astype(str).astype(_TEXT) if labels.dtype == _TEXT else labels
    weighted = predictions * np.reshape(decoder.factors or 1.0, (-1, 1))
    decisions = graph.node("ArgMax", [weighted], np.int64, axis=0, keepdims=0)
    return [
        graph.node("Gather", [labels, decisions], labels.dtype, output="prediction"),
        graph.node("Transpose", [predictions], float, output="probabilities"),
    ]


def _features(one: Input, given: Traced) -> list[Any]:
    """Parts of `[features, rows]`, as `Features.matrix` makes them."""
    kind = one.column.kind
    if kind == "date":
        days = (_days(given) + _fails_unless_iso(given, one.column.name)).reshape(1, -1)
        return [days, date_cycles(days)]
    row = given.reshape(1, -1)
    if kind == "boolean":
        return [_encoded(row, _in_any_case(TRUTH_MARKS), np.nan)]
    if kind == "category":
        return [_encoded(row, _spellings(one), UNLISTED)]
    number: Any = row + row * 0  # An infinity becomes a blank.
    if not one.is_listed:
        return [number]
    codes = {float(text): float(at) for text, at in one.places.items()}
    return [_encoded(number, codes, UNLISTED) + number * 0, number]


def _spellings(one: Input) -> dict[str, float]:
    """The position for each of the usual ways to write a category, and NaN for a blank."""
    found = _in_any_case({text: at for text, at in one.places.items() if is_slip([text])})
    found |= _in_any_case(one.truths)
    if one.column.coded:
        found |= _in_any_case(dict.fromkeys(BLANKS, np.nan))
    for (text, at), ending in product(one.places.items(), ("", ".0")):
        if text.removeprefix("-").isdigit():
            found[(str(int(text)) if one.column.digits else text) + ending] = at
    return found | one.places | {"": np.nan}


def _in_any_case(values: dict[str, Any]) -> dict[str, Any]:
    cases = (str.lower, str.upper, str.title, str.capitalize)
    return {case(text): value for (text, value), case in product(values.items(), cases)}


def _encoded(given: Traced, values: dict[Any, Any], otherwise: float) -> Any:
    """Looked up as whole numbers, which every runtime can, and then as the floats themselves."""
    places = given.graph.node(
        "LabelEncoder",
        [given],
        np.int64,
        domain="ai.onnx.ml",
        keys_tensor=numpy_helper.from_array(np.array(list(values), given.dtype)),
        values_tensor=numpy_helper.from_array(np.arange(len(values), dtype=np.int64)),
        default_tensor=numpy_helper.from_array(np.array([len(values)], np.int64)),
    )
    return places.pick_from(np.array([*values.values(), otherwise], float), 0)


def _fails_unless_iso(text: Traced, name: str) -> Any:
    """Zeros. ONNX has no way to raise, so another form of date looks beyond the end of a table."""
    is_iso = text.graph.node("RegexFullMatch", [text], bool, pattern=_ISO_DATE)
    place = text.graph.node("Not", [is_iso], bool).astype(np.int64)
    rule = f"{name} must be a date such as 2024-01-31"
    return text.graph.node("Gather", [np.zeros(1), place], float, name=rule)


def _days(text: Traced) -> Any:
    """Since 1970, from `2024-01-31` with or without a time; NaN from an empty text."""

    def joined(*parts: Any) -> Traced:
        texts = [np.array(one, _TEXT) if isinstance(one, str) else one for one in parts]
        return text.graph.node("StringConcat", texts, _TEXT)

    def split(whole: Traced, mark: str, count: int) -> list[Traced]:
        parts = text.graph.node("StringSplit", [joined(whole, mark * count)], _TEXT, delimiter=mark)
        return [parts.take(at, axis=1) for at in range(count)]

    day, after_t = split(text, "T", 2)
    day, after_space = split(day, " ", 2)
    parts = *split(day, "-", 3), *split(joined(after_t, after_space), ":", 3)
    numbers: list[Any] = [joined("0", part).astype(float) for part in parts]
    year, month, date, hours, minutes, seconds = numbers
    # Years that start in March have their leap day last.
    months = year * 12 + month - 3
    years = np.floor(months / 12)
    leap_days = np.floor(years / 4) - np.floor(years / 100) + np.floor(years / 400)
    days = years * 365 + leap_days + np.floor((months % 12 * 153 + 2) / 5) + date - 719_469
    moment = days + ((hours * 60 + minutes) * 60 + seconds) / DAY_SECONDS
    return np.where(month >= 1, moment, np.nan)
