"""Writing ONNX graphs as nested calls."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper, version_converter

from earmark.errors import InvalidBundle
from earmark.model.onnx_network import MAX_GRAPH_BYTES
from earmark.runtime.onnx.inspection import MAX_NODES

Operand = str | NDArray[Any] | Sequence[int] | float
OPSET = 18
TOO_LARGE = "As one graph, this is too large. Combine fewer versions, or ones with closer frames."


class Graph:
    """Calling it adds a node, and gives the name of the node's output."""

    def __init__(self, outer: "Graph | None" = None, *, loops: bool = True) -> None:
        self.loops = loops  # few other runtimes have them, and an import refuses them
        self._opset, self._copied_bytes = OPSET, 0
        self._outputs: dict[str, onnx.ValueInfoProto] = {}
        self._numbers: itertools.count[int] = outer._numbers if outer else itertools.count()
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._nodes: list[onnx.NodeProto] = []

    def input(self, name: str, dtype: type, shape: Sequence[int | str]) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, value: str, shape: Sequence[int | str]) -> str:
        """Gives a float32 result a name and a shape, for other programs to see."""
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs[name] = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        return name

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        inputs = [self._name(operand) for operand in operands]
        output = self.unique(operator)
        self._nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def unique(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def finish(self, *outputs: str) -> onnx.GraphProto:
        values = [self._outputs.get(name, onnx.ValueInfoProto(name=name)) for name in outputs]
        return helper.make_graph(self._nodes, "earmark", self._inputs, values, self._constants)

    def model(self, *outputs: str) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", self._opset)]
        version = helper.find_min_ir_version_for(opsets)
        return helper.make_model(self.finish(*outputs), opset_imports=opsets, ir_version=version)

    def serialize(self, *outputs: str) -> bytes:
        return bytes(self.model(*outputs).SerializeToString())

    def include(self, model: onnx.ModelProto) -> Callable[[Mapping[str, str]], dict[str, str]]:
        """Another graph as a function from its inputs to its outputs. Calls share its weights."""
        opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        self._opset = max(self._opset, opset)
        try:
            model = model if opset >= OPSET else version_converter.convert_version(model, OPSET)
        except (RuntimeError, version_converter.ConvertError) as error:
            raise InvalidBundle(
                f"The graph cannot be converted from opset {opset}. Export it with opset {OPSET}."
            ) from error
        graph = model.graph
        shared = {tensor.name: self.unique("weight") for tensor in graph.initializer}
        for tensor in graph.initializer:
            tensor.name = shared[tensor.name]
        self._constants += graph.initializer

        def call(inputs: Mapping[str, str]) -> dict[str, str]:
            names = defaultdict(lambda: self.unique("value"), {"": "", **shared, **inputs})
            copy = onnx.GraphProto(node=graph.node, output=graph.output)
            self._copied_bytes += copy.ByteSize()
            if self._copied_bytes > MAX_GRAPH_BYTES or len(self._nodes) > MAX_NODES:
                raise InvalidBundle(TOO_LARGE)
            _rename(copy, names)
            self._nodes += copy.node
            return {output.name: names[output.name] for output in graph.output}

        return call

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, self.unique("constant")))
        return self._constants[-1].name


def _rename(graph: onnx.GraphProto, names: Mapping[str, str]) -> None:
    graph.ClearField("value_info")
    for tensor in graph.initializer:
        tensor.name = names[tensor.name]
    for output in graph.output:
        output.name = names[output.name]
    for node in graph.node:
        node.name = ""
        node.input[:] = [names[name] for name in node.input]
        node.output[:] = [names[name] for name in node.output]
        for branch in (each.g for each in node.attribute if each.HasField("g")):
            _rename(branch, names)
