"""An ONNX graph of standard operators. Networks run in float32; preprocessing and decoding in float64."""

import json
import math
from typing import Any

import numpy as np

from bpnn.errors import SettingError
from bpnn.exporting.convention import origin, quoted, statement
from bpnn.exporting.describing import ModelGraph
from bpnn.exporting.expressions import Expression, Op
from bpnn.exporting.networks import activation
from bpnn.exporting.steps import Affine, ConstantVector, Join, Map, SortedGraph, Take, Total, Vector
from bpnn.support.arrays import Array
from bpnn.support.version import __version__

try:
    from onnx import helper, numpy_helper
except ImportError as error:
    raise SettingError('Writing ONNX needs the onnx package. Install it: pip install "bpnn[onnx]"') from error

OPSET, IR_VERSION = 13, 7  # of 2020, so that old runtimes can read it
OPERATORS = {
    **{name: name.capitalize() for name in ("add", "less", "greater", "equal", "where")},
    **{name: name.capitalize() for name in ("exp", "log", "tanh", "sin", "cos")},
    **{name: name[:3].capitalize() for name in ("subtract", "multiply", "divide", "negative")},
    **{name: name[:3].capitalize() for name in ("absolute", "power", "maximum", "minimum")},
    "greater_equal": "GreaterOrEqual",
    "isnan": "IsNaN",
}
# Runtimes have fast kernels for these, and tools that quantise a graph look for them.
_NATIVE = {activation("sigmoid").body: "Sigmoid", activation("relu").body: "Relu"}


def input_type(model: ModelGraph) -> str:
    if not (names := model.too_fine_for_float32):
        return "X and Y are float32, one sample a row."
    listed = ", ".join(map(quoted, names[:5])) + (" and others" if names[5:] else "")
    return f"X and Y are float64, one sample a row, because float32 has too few digits for {listed}."


def render(model: ModelGraph) -> bytes:
    graph, outer = SortedGraph(model.result), np.float64 if model.too_fine_for_float32 else np.float32
    builder = _OnnxBuilder(graph)
    builder.values[model.inputs] = {outer: "X"}
    for step in graph.steps:
        dtype = np.float64 if step.precise else np.float32
        builder.values[step] = {dtype: builder.step(step, dtype)}
    builder.nodes.append(helper.make_node("Identity", [builder.value(model.result, outer)], ["Y"], "Y"))

    X, Y = (
        helper.make_tensor_value_info(name, _element(outer), ["rows", vector.size])
        for name, vector in (("X", model.inputs), ("Y", model.result))
    )
    words = [origin(model), input_type(model), *statement(model, "X[:, {}]".format, "Y[:, {}]".format)]
    tensors = [numpy_helper.from_array(values, name) for name, values in graph.tables.values()]
    proto = helper.make_model(
        helper.make_graph(builder.nodes, "predict", [X], [Y], tensors),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="bpnn",
        producer_version=__version__,
        doc_string="\n".join(words),
    )
    columns = [{"name": each.name, "kind": each.kind, "levels": each.levels} for each in model.columns]
    targets = [{"name": each.name, "labels": each.labels} for each in model.targets]
    helper.set_model_props(proto, {"columns": json.dumps(columns), "targets": json.dumps(targets)})
    return proto.SerializeToString()


def _element(dtype: type) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class _OnnxBuilder:
    def __init__(self, graph: SortedGraph) -> None:
        self.graph = graph
        self.nodes: list[Any] = []
        self.values: dict[Vector, dict[type, str]] = {}  # each vector's name, in each type that it has

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, values: Array | float | list[int], dtype: type, name: str = "constant") -> str:
        return self.graph.table(np.asarray(values, dtype), name)

    def value(self, vector: Vector, dtype: type) -> str:
        if isinstance(vector, ConstantVector):
            return self.constant(vector.values, dtype)
        known = self.values[vector]
        if dtype not in known:
            known[dtype] = self.node("Cast", next(iter(known.values())), to=_element(dtype))
        return known[dtype]

    def step(self, step: Vector, dtype: type) -> str:
        sources = [self.value(source, dtype) for source in step.sources]
        match step:
            case Affine():
                W = self.constant(step.weights, dtype, f"W_{step.name}")
                return self.node("Gemm", *sources, W, self.constant(step.biases, dtype, f"b_{step.name}"))
            case Map():
                known = dict(zip(step.function.parameters, sources, strict=True))
                return self.expression(step.function.body, known, dtype)
            case Take():
                return self.node("Gather", *sources, self.constant(step.indices, np.int64), axis=1)
            case Total():
                shape = [-1, step.sources[0].size // step.size, step.size]
                pieces = self.node("Reshape", *sources, self.constant(shape, np.int64))
                if step.operation == "add":
                    return self.node("ReduceSum", pieces, self.constant([1], np.int64), keepdims=0)
                return self.node("ReduceMax", pieces, axes=[1], keepdims=0)
        assert isinstance(step, Join)
        return self.node("Concat", *sources, axis=1)

    def expression(self, expression: Expression, known: dict[Expression, str], dtype: type) -> str:
        if expression in known:
            return known[expression]
        if not isinstance(expression, Op):
            return self.constant(expression, dtype)
        name, first = expression.name, expression.operands[0]
        if expression in _NATIVE:
            value = self.node(_NATIVE[expression], known["z"])
        elif name == "log1p":
            value = self.expression(Op("log", (Op("add", (first, 1.0)),)), known, dtype)
        elif name == "cos" and dtype is np.float64:  # older ONNX Runtimes have only Sin in float64
            value = self.expression(Op("sin", (Op("add", (first, math.pi / 2)),)), known, dtype)
        elif name == "isnan":  # and IsNaN only in float32
            narrowed = self.node("Cast", self.expression(first, known, dtype), to=_element(np.float32))
            value = self.node("IsNaN", narrowed)
        else:
            operands = [self.expression(each, known, dtype) for each in expression.operands]
            value = self.node(OPERATORS[name], *operands)
        known[expression] = value
        return value
