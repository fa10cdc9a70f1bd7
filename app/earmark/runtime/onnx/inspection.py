"""Reading an ONNX file that nobody vouches for, without running it.

A graph that passes has no loop and opens no file, and the sizes of its tensors depend on the
length of its input alone. So one trial shows what it will cost on any sound.
"""

import math
from collections import ChainMap
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import onnx
from google.protobuf.message import DecodeError

from earmark.errors import InvalidBundle

MAX_NODES = 50_000
MAX_FIXED_BATCH = 64

_PLAIN = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh Attention AveragePool
    BatchNormalization BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike Ceil Celu
    Clip Concat Constant Conv ConvInteger ConvTranspose Cos Cosh CumSum DepthToSpace
    DequantizeLinear Div DynamicQuantizeLinear Einsum Elu Equal Erf Exp EyeLike Flatten Floor GRU
    Gather GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater
    GreaterOrEqual GroupNormalization HardSigmoid HardSwish Hardmax Identity InstanceNormalization
    IsInf IsNaN LRN LSTM LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax
    LpNormalization LpPool MatMul MatMulInteger Max MaxPool Mean MeanVarianceNormalization Min Mish
    Mod Mul Neg Not Or PRelu Pow QLinearConv QLinearMatMul QuantizeLinear RMSNormalization RNN
    Reciprocal Relu ReverseSequence RotaryEmbedding Round ScatterElements ScatterND Selu Shape
    Shrink Sigmoid Sign Sin Sinh Size Softmax Softplus Softsign SpaceToDepth Sqrt Sub Sum Swish Tan
    Tanh ThresholdedRelu Transpose Trilu Where Xor
"""
_SIZED_BY_LATER_OPERANDS = """
    DFT Dropout Expand OneHot Pad ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
    ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Reshape Resize STFT Slice Split
    Squeeze Tile TopK Unsqueeze Upsample
"""
_SIZED_BY_ALL_OPERANDS = """
    BlackmanWindow ConstantOfShape HammingWindow HannWindow If MelWeightMatrix NonZero Range
"""
# Each allowed operator, with the operands whose values decide how much work follows.
OPERATORS = {
    **dict.fromkeys(_PLAIN.split(), slice(0)),
    **dict.fromkeys(_SIZED_BY_LATER_OPERANDS.split(), slice(1, None)),
    **dict.fromkeys(_SIZED_BY_ALL_OPERANDS.split(), slice(None)),
}


class AudioInput(NamedTuple):
    """How a graph takes its samples. None stands for a size that is free."""

    name: str
    batch: int | None
    samples: int | None
    rank: int
    time_axis: int

    def shape(self, batch: int, samples: int) -> list[int]:
        sizes = [batch] + [1] * (self.rank - 1)
        sizes[self.time_axis] = samples
        return sizes


def read_graph(data: bytes) -> onnx.ModelProto:
    """Raises `InvalidBundle` unless it is safe to try."""
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.node:
        raise InvalidBundle("This is not a whole ONNX file. Export or download it again.")
    parts = list(_parts(model))
    if any(_is_external(part) for part in parts if isinstance(part, onnx.TensorProto)):
        raise InvalidBundle(
            "The graph keeps weights in another file (external data), and Earmark opens none. "
            "If you trust it, make one file of it: onnx.save(onnx.load(OLD), NEW)."
        )
    if model.functions:
        raise InvalidBundle(
            "The graph defines operators of its own. Write them out with "
            "onnx.inliner.inline_local_functions."
        )
    if sum(isinstance(part, onnx.NodeProto) for part in parts) > MAX_NODES:
        raise InvalidBundle(f"The graph has more than the limit of {MAX_NODES:,} nodes.")
    _check_nodes(model.graph, ChainMap())
    return model


def audio_input(model: onnx.ModelProto) -> AudioInput:
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in constants]
    if len(inputs) == 1 and inputs[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
        dimensions = inputs[0].type.tensor_type.shape.dim
        sizes = [each.dim_value if each.dim_value > 0 else None for each in dimensions]
        axes = [axis for axis in range(1, len(sizes)) if sizes[axis] != 1]
        if len(sizes) == 1:
            return AudioInput(inputs[0].name, 1, sizes[0], 1, 0)
        if len(axes) == 1 and (sizes[0] or 1) <= MAX_FIXED_BATCH:
            return AudioInput(inputs[0].name, sizes[0], sizes[axes[0]], len(sizes), axes[0])
    taken = " and ".join(map(_describe, inputs[:5])) or "no input"
    raise InvalidBundle(
        f"The graph takes {taken}. Earmark needs one input of float32 mono samples, shaped "
        f"[batch, samples], with a batch that is free or at most {MAX_FIXED_BATCH}. If the model "
        "takes features such as a spectrogram, export it with the step that computes them."
    )


def count_parameters(model: onnx.ModelProto) -> int:
    return sum(math.prod(tensor.dims) for tensor in model.graph.initializer)


def _parts(message: Any) -> Iterator[Any]:
    """Every message within, wherever the format lets it be."""
    yield message
    if not isinstance(message, onnx.TensorProto):
        for field, value in message.ListFields():
            if field.message_type:
                for part in [value] if hasattr(value, "ListFields") else value:
                    yield from _parts(part)


def _is_external(tensor: onnx.TensorProto) -> bool:
    return bool(tensor.external_data) or tensor.data_location == onnx.TensorProto.EXTERNAL


def _check_nodes(graph: onnx.GraphProto, outer: ChainMap[str, bool]) -> bool:
    """Says whether its outputs are steady, which is to be the same for all sounds of one length."""
    steady = outer.new_child({tensor.name: True for tensor in graph.initializer})

    def are_steady(names: Iterable[str]) -> bool:
        return all(steady.get(name) for name in names if name)

    for node in graph.node:
        if node.domain not in ("", "ai.onnx") or node.op_type not in OPERATORS:
            name = f"{node.domain}.{node.op_type}".lstrip(".")[:100]
            raise InvalidBundle(
                f"The graph uses the operator {name!r}, which Earmark does not run. It runs "
                "ONNX's standard operators, except loops, sequences, text and random numbers."
            )
        if not are_steady(node.input[OPERATORS[node.op_type]]):
            raise InvalidBundle(
                f"The graph's {node.op_type} node {node.name[:100]!r} does an amount of work that "
                "depends on the sound, so its time and memory cannot be checked."
            )
        is_steady = node.op_type in ("Shape", "Size") or are_steady(node.input)
        for branch in (each.g for each in node.attribute if each.HasField("g")):
            is_steady &= _check_nodes(branch, steady)
        steady.update(dict.fromkeys(node.output, is_steady))
    return are_steady(output.name for output in graph.output)


def _describe(value: onnx.ValueInfoProto) -> str:
    tensor = value.type.tensor_type
    sizes = ", ".join(each.dim_param or str(each.dim_value or "?") for each in tensor.shape.dim)
    kinds = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
    return f"{value.name[:50]!r} ({kinds.get(tensor.elem_type, 'unknown')} [{sizes[:100]}])"
