"""The trained network as an ONNX graph, with batch normalisation folded away, and back."""

from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from tbscreen.vision.network_grid import OUTPUTS
from tbscreen_export.network import model
from tbscreen_export.network.model import Layer, Network

OPSET, IR_VERSION = 18, 8


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: Any, dtype: type[np.floating[Any]] = np.float32) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def enlarge(self, features: str, factor: int, **how: str) -> str:
        return self.add("Resize", features, "", self.constant([1, 1, factor, factor]), **how)

    def local_mean(self, image: str, side: int) -> str:
        for window, pads in (([side, 1], [side // 2, 0]), ([1, side], [0, side // 2])):
            image = self.add("AveragePool", image, kernel_shape=window, pads=pads * 2)
        return image

    def density_and_detail(self, pixels: str) -> str:
        density = self.add("Log", self.add("Add", pixels, self.constant(model.BLACK_LEVEL)))
        pool = [model.BACKGROUND_POOL] * 2
        coarse = self.add("AveragePool", density, kernel_shape=pool, strides=pool)
        coarse = self.local_mean(coarse, model.BACKGROUND_WINDOW)
        density = self.add("Sub", density, self.enlarge(coarse, pool[0], mode="linear"))
        detail = self.add("Sub", density, self.local_mean(density, model.DETAIL_WINDOW))
        gains = (density, model.DENSITY_GAIN), (detail, model.DETAIL_GAIN)
        parts = [self.add("Mul", part, self.constant(gain)) for part, gain in gains]
        return self.add("Concat", *parts, axis=1)

    def convolve(self, features: str, convolution: nn.Conv2d) -> str:
        # Half precision halves the file; onnxruntime widens the weights once, when it loads.
        weights = self.constant(convolution.weight.detach().numpy(), np.float16)
        return self.add(
            "Conv",
            features,
            self.add("Cast", weights, to=TensorProto.FLOAT),
            self.constant(convolution.bias.detach().numpy()),
            strides=convolution.stride,
            pads=convolution.padding * 2,
        )

    def layer(self, features: str, layer: Layer, shortcut: str = "") -> str:
        features = self.convolve(features, fuse_conv_bn_eval(layer.convolution, layer.norm))
        return self.add("Relu", self.add("Add", features, shortcut) if shortcut else features)


def to_onnx(network: Network) -> bytes:
    """`network` must be on the CPU, in evaluation mode."""
    graph = _Graph()
    features, ends = graph.density_and_detail("pixels"), []
    for entry, *residuals in network.stages:
        features = graph.layer(features, entry)
        for layer in residuals:
            features = graph.layer(features, layer, shortcut=features)
        ends.append(features)
    # onnxruntime keeps its blocked memory layout only for this form of nearest neighbour.
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    context = graph.enlarge(graph.layer(ends[2], network.lateral), 2, mode="nearest", **nearest)
    merged = graph.layer(graph.add("Add", ends[1], context), network.merge)
    grid = graph.convolve(merged, network.head)
    value = helper.make_tensor_value_info
    whole = helper.make_graph(
        graph.nodes,
        "bacilli",
        [value("pixels", TensorProto.FLOAT, [1, network.bands, "height", "width"])],
        [value(grid, TensorProto.FLOAT, [1, OUTPUTS, "rows", "columns"])],
        graph.constants,
    )
    opsets = [helper.make_opsetid("", OPSET)]
    return bytes(
        helper.make_model(whole, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()
    )


def from_onnx(content: bytes) -> Network:
    """The network that `to_onnx` wrote, for fine-tuning. Keep it in evaluation mode."""
    graph = onnx.load_from_string(content).graph
    arrays = [numpy_helper.to_array(constant) for constant in graph.initializer]
    kernels: list[tuple[NDArray[Any], NDArray[Any]]] = [
        (array, arrays[index + 1]) for index, array in enumerate(arrays) if array.ndim == 4
    ]
    convolutions = [node for node in graph.node if node.op_type == "Conv"]
    entries = [
        i for i, node in enumerate(convolutions) if 2 in helper.get_node_attr_value(node, "strides")
    ]
    network = Network(
        kernels[0][0].shape[1] // 2,
        tuple(len(kernels[entry][0]) for entry in entries),
        tuple(np.diff([*entries, len(kernels) - 3]) - 1),
    ).eval()
    layers = [module for module in network.modules() if isinstance(module, Layer)]
    places = [(layer.convolution.weight, layer.norm.bias) for layer in layers]
    with torch.no_grad():
        for place, values in zip([*places, network.head.parameters()], kernels, strict=True):
            for parameter, value in zip(place, values, strict=True):
                parameter.copy_(torch.tensor(value))
        for layer in layers:
            layer.norm.running_var -= layer.norm.eps
    return network
