"""Writing ONNX graphs as nested calls."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Operand = str | NDArray[Any] | Sequence[int] | float


class Graph:
    """Calling it adds a node, and gives the name of the node's output."""

    def __init__(self, outer: "Graph | None" = None) -> None:
        self._numbers: itertools.count[int] = outer._numbers if outer else itertools.count()
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._nodes: list[onnx.NodeProto] = []

    def input(self, name: str, dtype: type, shape: Sequence[int | str]) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        inputs = [self._name(operand) for operand in operands]
        output = self.unique(operator)
        self._nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def unique(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def finish(self, *outputs: str) -> onnx.GraphProto:
        values = [helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(self._nodes, "earmark", self._inputs, values, self._constants)

    def serialize(self, *outputs: str) -> bytes:
        opsets = [helper.make_opsetid("", 18)]
        model = helper.make_model(self.finish(*outputs), opset_imports=opsets, ir_version=9)
        return bytes(model.SerializeToString())

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self._constants.append(numpy_helper.from_array(array, self.unique("constant")))
        return self._constants[-1].name
