"""Rewrites all-MiniLM-L6-v2 as a short graph of ONNX Runtime's fused operators.

The 8-bit form scales each token by itself, where the published int8 model scales a whole batch.
A few channels are far larger than the rest and would use up the 8 bits, so half of each channel's
size is moved into the weights first (SmoothQuant, arXiv 2211.10438).

ONNX Runtime's own optimizer and its `MatMulNBits` were no faster than the stock model on a
processor without VNNI, and leave the query, key and value weights unquantised.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from krites_core.types import Vector

_LAYERS, _HEADS = 6, 12
_EPSILON = 1e-12
_FUSED = "com.microsoft"
_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_LARGEST_WEIGHT, _LARGEST_CODE = 127, 255
# GELU gives hardly anything below zero, so most of its codes are spent above.
_ZERO_CODE, _ZERO_CODE_AFTER_GELU = 128, 64

Weights = Mapping[str, Vector]


def weights_of(stock: str) -> Weights:
    """The weights in the stock model's file, by the names that BERT gives them."""
    graph = onnx.load(stock).graph
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    # A matrix lost its name in the export. It is known by the bias that is added after it.
    matrices = {node.output[0]: node.input[1] for node in graph.node if node.op_type == "MatMul"}
    for node in graph.node:
        if node.op_type == "Add" and node.input[0].endswith(".bias"):
            weights[node.input[0].replace(".bias", ".weight")] = weights[matrices[node.input[1]]]
    return weights


def full_precision(weights: Weights) -> bytes:
    """A model with the stock one's inputs and output, for batches that have no padding."""
    graph = _Graph(weights)
    return graph.model([graph.encode()])


def eight_bit(weights: Weights, run: Callable[[bytes], list[Vector]]) -> bytes:
    """The same in 8 bits. `run` gives a model's outputs for sample texts, one row a token."""
    plain = _Graph(weights)
    plain.encode()
    outputs = run(plain.model(list(plain.multiplied.values())))
    sizes = (np.abs(rows).max(axis=0) for rows in outputs)
    graph = _EightBitGraph(weights, dict(zip(plain.multiplied, sizes, strict=True)))
    return graph.model([graph.encode()])


class _Graph:
    """A graph being built. Its methods take and return the names of values."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self.multiplied: dict[str, str] = {}

    def model(self, outputs: list[str]) -> bytes:
        value = helper.make_tensor_value_info
        graph = helper.make_graph(
            self._nodes,
            "fused",
            [value(name, TensorProto.INT64, ["texts", "tokens"]) for name in _INPUTS],
            [value(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        operators = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        model = helper.make_model(graph, opset_imports=operators, ir_version=8)
        return bytes(model.SerializeToString())

    def encode(self) -> str:
        states = self._embeddings()
        for layer in range(_LAYERS):
            states = self._layer(states, f"encoder.layer.{layer}")
        return states

    def _embeddings(self) -> str:
        words, places, kinds = (
            self._weights[f"embeddings.{table}_embeddings.weight"]
            for table in ("word", "position", "token_type")
        )
        # Half of the stock model's size is this table.
        rows = self._add("Gather", words.astype(np.float16), "input_ids")
        length = self._add("Shape", "input_ids", start=1)
        first = self._add("Slice", places + kinds[0], np.zeros(1, np.int64), length)
        rows = self._add("Cast", rows, to=TensorProto.FLOAT)
        return self._normalised_sum(rows, first, "embeddings")

    def _layer(self, states: str, name: str) -> str:
        parts = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        biases = np.concatenate([self._weights[f"{part}.bias"] for part in parts])
        joined = self._product(states, *parts)
        inputs = [f"{joined}.{at}" for at in range(len(parts))]
        self._nodes.append(helper.make_node("Split", [joined], inputs, axis=-1))
        attended = self._add("MultiHeadAttention", *inputs, biases, num_heads=_HEADS, domain=_FUSED)
        states = self._added_back(attended, states, f"{name}.attention.output")
        wide = self._product(states, f"{name}.intermediate.dense")
        bias = self._weights[f"{name}.intermediate.dense.bias"]
        wide = self._add("BiasGelu", wide, bias, domain=_FUSED)
        return self._added_back(wide, states, f"{name}.output")

    def _added_back(self, states: str, earlier: str, name: str) -> str:
        product = self._product(states, f"{name}.dense")
        return self._normalised_sum(product, earlier, name, self._weights[f"{name}.dense.bias"])

    def _normalised_sum(self, one: str, other: str, name: str, *bias: Vector) -> str:
        norm = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        if not bias:
            total = self._add("Add", one, other)
            return self._add("LayerNormalization", total, *norm, epsilon=_EPSILON)
        return self._add(
            "SkipLayerNormalization", one, other, *norm, *bias, epsilon=_EPSILON, domain=_FUSED
        )

    def _product(self, states: str, *names: str) -> str:
        """The product with these matrices side by side."""
        self.multiplied[names[0]] = states
        return self._add("MatMul", states, self._matrix(names))

    def _matrix(self, names: tuple[str, ...]) -> Vector:
        return np.hstack([self._weights[f"{name}.weight"] for name in names])

    def _add(self, operator: str, *inputs: str | NDArray[Any] | np.generic, **settings: Any) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = f"{operator}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **settings))
        return output

    def _constant(self, values: NDArray[Any] | np.generic) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name


class _EightBitGraph(_Graph):
    """`sizes` has the largest value seen in each channel of what each matrix multiplies."""

    def __init__(self, weights: Weights, sizes: Weights) -> None:
        super().__init__(weights)
        self._sizes = sizes

    def _product(self, states: str, *names: str) -> str:
        matrix, after_gelu = self._matrix(names), states.startswith("BiasGelu")
        # A channel that the samples left quiet may be loud for another text.
        sizes = np.maximum(self._sizes[names[0]], np.median(self._sizes[names[0]]))
        moved = np.sqrt(sizes / np.abs(matrix).max(axis=1))
        states = self._add("Mul", states, 1 / moved)
        largest = self._add(
            "ReduceMax", states if after_gelu else self._add("Abs", states), axes=[-1]
        )
        zero = np.uint8(_ZERO_CODE_AFTER_GELU if after_gelu else _ZERO_CODE)
        step = np.float32(1 / (_LARGEST_CODE - zero))
        codes = self._add("QuantizeLinear", self._add("Div", states, largest), step, zero)
        coded, steps = _in_8_bits(matrix * moved[:, None])
        inputs = codes, coded, largest, step * steps, zero, np.int8(0)
        return self._add("MatMulIntegerToFloat", *inputs, domain=_FUSED)


def _in_8_bits(matrix: Vector) -> tuple[NDArray[np.int8], Vector]:
    """Signed codes, and each column's step.

    Without VNNI, x86 adds the products of two neighbouring rows in 16 bits. Their codes add up to
    128 at most, so that sum never overflows, and every processor gives the same result.
    """
    sizes = np.abs(np.vstack([matrix, matrix[::2] + matrix[1::2]]))
    steps = sizes.max(axis=0) / _LARGEST_WEIGHT
    return np.rint(matrix / steps).astype(np.int8), steps
