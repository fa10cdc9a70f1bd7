"""A network that was made elsewhere, kept as the ONNX graph that it came in."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from earmark.model.layers import Dense, Frozen, Shape, Size, TensorShapes, tensor_shapes
from earmark.model.network import BaseNetwork

GRAPH = "graph"  # the tensor that holds the ONNX file's bytes
MAX_GRAPH_BYTES = 480 << 20  # leaves a bundle room for a head and a report


class Output(Frozen):
    """One of the graph's outputs. If it has several rows for a frame, their mean is taken."""

    name: str = Field(min_length=1, max_length=1000)
    width: Size


class OnnxNetwork(BaseNetwork):
    """The classes' scores come from the graph, or from a head on its embeddings. With neither, it
    is only a base to train on."""

    kind: Literal["onnx"] = "onnx"
    graph_bytes: int = Field(ge=1, le=MAX_GRAPH_BYTES)
    graph_parameters: int = Field(ge=0, le=MAX_GRAPH_BYTES * 8)
    shortest_samples: int = Field(ge=1)  # the graph takes any length from this to a whole frame
    embeddings: Output
    scores: Output | None = None
    gives_probabilities: bool = False
    layers: tuple[Dense, ...] = Field((), max_length=1)  # the head

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.layers and self.scores:
            raise ValueError("scores come from the graph or from a head, and not from both")
        if self.gives_probabilities and not self.scores:
            raise ValueError("only the graph's own scores can be probabilities")
        if self.shortest_samples > self.frame_samples:
            raise ValueError(f"a frame must have at least {self.shortest_samples} samples")
        return self

    @property
    def classes(self) -> int:
        return sum(each.width for each in (self.scores, *self.layers) if each)

    @property
    def embedding_width(self) -> int:
        return self.embeddings.width

    @property
    def head_tensors(self) -> TensorShapes:
        return tensor_shapes(self.layers, Shape(self.embedding_width, 1, 1))

    @property
    def tensors(self) -> TensorShapes:
        return {GRAPH: (self.graph_bytes,), **self.head_tensors}

    @property
    def parameters(self) -> int:
        return self.graph_parameters + sum(map(math.prod, self.head_tensors.values()))
