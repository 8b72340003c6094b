"""Writing a ResNet as an int8 TFLite model, with LiteRT's own schema.

It follows LiteRT's 8-bit specification: weights are symmetric with a scale for each output
channel, activations have one scale and zero point, and biases are int32.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from tbscreen_export.xray.networks import Mapper, ResNet

_TYPES = {"int8": schema.TensorType.INT8, "int32": schema.TensorType.INT32}
_ACTIVATIONS = (schema.ActivationFunctionType.NONE, schema.ActivationFunctionType.RELU)
_Op = schema.BuiltinOperator


@dataclass(frozen=True, slots=True)
class _Flow:
    """A tensor of the model, with its float values on the calibration views."""

    index: int
    values: Tensor
    scale: float
    zero: int


@torch.no_grad()
def int8_model(network: Mapper, outputs: int, calibration: Tensor) -> bytes:
    """The first `outputs` maps of `network`, with ranges set by the views in `calibration`."""
    backbone = network.to("cpu", memory_format=torch.contiguous_format).eval().backbone
    if not isinstance(backbone, ResNet):
        raise TypeError("only a ResNet can run on the station")
    graph = _Graph()
    first = graph.flow(calibration)
    flow = graph.max_pool(
        graph.convolve(first, fuse_conv_bn_eval(backbone.conv1, backbone.bn1), relu=True)
    )
    for block in backbone.blocks:
        shortcut = flow
        if block.downsample:
            shortcut = graph.convolve(flow, fuse_conv_bn_eval(*block.downsample), relu=False)
        for step in block.steps:
            flow = graph.convolve(flow, fuse_conv_bn_eval(*step), relu=step is not block.steps[-1])
        flow = graph.add_and_rectify(flow, shortcut)
    return graph.packed(first, graph.convolve(flow, network.head, relu=False, keep=outputs))


class _Graph:
    def __init__(self) -> None:
        self._tensors: list[Any] = []
        self._operators: list[Any] = []
        self._buffers = [schema.BufferT()]  # the first is empty by convention
        self._codes = [_Op.CONV_2D, _Op.ADD, _Op.MAX_POOL_2D, _Op.PAD]

    def flow(self, values: Tensor, like: _Flow | None = None) -> _Flow:
        if like:
            scale, zero = like.scale, like.zero
        else:
            low, high = min(float(values.min()), 0), max(float(values.max()), 1e-3)
            scale = float(np.float32((high - low) / 255))
            zero = round(-128 - low / scale)
        _, channels, height, width = values.shape
        index = self._tensor((1, height, width, channels), "int8", [scale], zero)
        return _Flow(index, values, scale, zero)

    def convolve(
        self, flow: _Flow, layer: nn.Conv2d, *, relu: bool, keep: int | None = None
    ) -> _Flow:
        assert layer.bias is not None
        weight, bias = layer.weight[:keep], layer.bias[:keep]
        stride, margin = layer.stride[0], layer.kernel_size[0] // 2
        # With a stride, TFLite's SAME pads one side only, where PyTorch pads both.
        same = stride == 1
        if margin and not same:
            flow = self._pad(flow, margin)
        values = functional.conv2d(flow.values, weight, bias, stride, margin if same else 0)
        result = self.flow(values.relu() if relu else values)
        # The second bound keeps a dead channel's bias inside int32.
        scales = torch.maximum(
            weight.abs().amax((1, 2, 3)) / 127, bias.abs() / flow.scale / 2**24
        ).clamp(min=1e-9)
        rounded = (weight / scales.view(-1, 1, 1, 1)).round()
        # Rounding shifts each channel's mean output, which the bias takes back.
        error = (rounded * scales.view(-1, 1, 1, 1) - weight).sum((2, 3)) @ flow.values.mean(
            (0, 2, 3)
        )
        offsets = ((bias - error) / (scales * flow.scale)).round()
        inputs = [
            flow.index,
            self._constant(rounded.permute(0, 2, 3, 1).numpy().astype(np.int8), scales.tolist()),
            self._constant(offsets.numpy().astype(np.int32), (scales * flow.scale).tolist()),
        ]
        options = schema.Conv2DOptionsT()
        options.padding = schema.Padding.SAME if same else schema.Padding.VALID
        options.strideH = options.strideW = stride
        options.fusedActivationFunction = _ACTIVATIONS[relu]
        return self._operate(_Op.CONV_2D, options, inputs, result)

    def max_pool(self, flow: _Flow) -> _Flow:
        """After a ReLU, so padding with zeros changes no maximum."""
        padded = self._pad(flow, 1)
        options = schema.Pool2DOptionsT()
        options.padding = schema.Padding.VALID
        options.strideH = options.strideW = 2
        options.filterHeight = options.filterWidth = 3
        result = self.flow(functional.max_pool2d(padded.values, 3, 2), like=flow)
        return self._operate(_Op.MAX_POOL_2D, options, [padded.index], result)

    def add_and_rectify(self, one: _Flow, other: _Flow) -> _Flow:
        options = schema.AddOptionsT()
        options.fusedActivationFunction = _ACTIVATIONS[True]
        result = self.flow((one.values + other.values).relu())
        return self._operate(_Op.ADD, options, [one.index, other.index], result)

    def packed(self, first: _Flow, last: _Flow) -> bytes:
        graph, model = schema.SubGraphT(), schema.ModelT()
        graph.tensors, graph.operators = self._tensors, self._operators
        graph.inputs, graph.outputs = [first.index], [last.index]
        model.version, model.subgraphs, model.buffers = 3, [graph], self._buffers
        model.operatorCodes = [schema.OperatorCodeT() for _ in self._codes]
        for entry, code in zip(model.operatorCodes, self._codes, strict=True):
            entry.builtinCode = entry.deprecatedBuiltinCode = code
            entry.version = 3 if code == _Op.CONV_2D else 2  # the first that take int8
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _pad(self, flow: _Flow, margin: int) -> _Flow:
        amounts = np.array([[0, 0], [margin, margin], [margin, margin], [0, 0]], np.int32)
        result = self.flow(functional.pad(flow.values, [margin] * 4), like=flow)
        return self._operate(
            _Op.PAD, schema.PadOptionsT(), [flow.index, self._constant(amounts)], result
        )

    def _operate(self, code: int, options: Any, inputs: list[int], result: _Flow) -> _Flow:
        operator = schema.OperatorT()
        operator.opcodeIndex = self._codes.index(code)
        operator.inputs, operator.outputs = inputs, [result.index]
        operator.builtinOptions = options
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
        self._operators.append(operator)
        return result

    def _constant(self, values: NDArray[Any], scales: Sequence[float] = ()) -> int:
        index = self._tensor(values.shape, values.dtype.name, scales, 0)
        self._tensors[index].buffer = len(self._buffers)
        self._buffers.append(schema.BufferT())
        self._buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        return index

    def _tensor(self, shape: Sequence[int], kind: str, scales: Sequence[float], zero: int) -> int:
        tensor = schema.TensorT()
        tensor.name, tensor.shape, tensor.type = f"t{len(self._tensors)}", list(shape), _TYPES[kind]
        if scales:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = list(scales)
            tensor.quantization.zeroPoint = [zero] * len(scales)
        self._tensors.append(tensor)
        return len(self._tensors) - 1
