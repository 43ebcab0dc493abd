"""A model as one ONNX file, from raw columns to predictions."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from onnx import helper

from snugfit.data.features import Features
from snugfit.data.tracing import Graph, Traced
from snugfit.model.ensemble import Ensemble
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.storage import write_whole
from snugfit.tasks import Classification, Task

_OPSETS, _IR_VERSION = {"": 20, "ai.onnx.ml": 4}, 9
_OUTPUTS = ("prediction", "probabilities")
_TEXT = np.dtype(object)


def export(
    features: Features, ensemble: Ensemble, known: Ensemble | None, task: Task, path: Path
) -> None:
    """`known` predicts the rows whose key was seen in training."""
    if bags := [one.name for one in features.inputs if one.is_bag]:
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
    inputs = [Traced(graph, one.name, np.dtype(one.onnx_type)) for one in features.inputs]
    rows: list[Any] = []
    for one, given in zip(features.inputs, inputs, strict=True):
        read = [part.onnx_feature(given).reshape(1, -1) for part in one.parts]
        rows += [*read, one.derived(read[0])] if one.derived_count else read
    values: Any = np.concatenate(rows)
    predictions = _predictions(ensemble, values, len(features.owners))
    if known:
        key = values.take([features.keys[0]], 0)
        is_known = key == np.maximum(key, 0)  # A blank equals nothing, and a new key is -1.
        predictions = np.where(
            is_known, _predictions(known, values, len(features.owners)), predictions
        )
    outputs = _outputs(task, graph, predictions)
    classes = task.classes if isinstance(task, Classification) else ()

    def described(one: Traced) -> Any:
        shape: list[Any] = ["rows", len(classes)] if one.name == "probabilities" else ["rows"]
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
    kinds = {one.name: one.kind for one in features.inputs}
    about = {"classes": classes, "columns": kinds}
    helper.set_model_props(whole, {k: msgspec.json.encode(v).decode() for k, v in about.items()})
    write_whole(path, whole.SerializeToString())


def _predictions(ensemble: Ensemble, values: Any, features: int) -> Any:
    if ensemble.members:
        return ensemble.stacked(features).predictions(values)
    # The constant guess, once for each row.
    return np.isnan(values.take([0], 0)).astype(float) * 0 + ensemble.constant.T


def _outputs(task: Task, graph: Graph, predictions: Any) -> list[Traced]:
    if not isinstance(task, Classification):
        numbers = task.in_units(predictions.take(0, axis=0))
        return [graph.node("Identity", [numbers], float, output="prediction")]
    labels = task.labels
    labels = labels.astype(str).astype(_TEXT) if labels.dtype == _TEXT else labels
    weighted = predictions * np.reshape(task.factors or 1.0, (-1, 1))
    decisions = graph.node("ArgMax", [weighted], np.int64, axis=0, keepdims=0)
    return [
        graph.node("Gather", [labels, decisions], labels.dtype, output="prediction"),
        graph.node("Transpose", [predictions], float, output="probabilities"),
    ]
