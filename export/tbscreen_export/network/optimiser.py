"""Muon for the hidden convolutions, and Adam for everything else."""

import math
from typing import Any

import torch
from torch import Tensor

from tbscreen_export.network.model import Layer, Network

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_LIKE_ADAM = 0.2  # the root mean square of Adam's updates, so that one rate serves both


class Optimiser:
    """Muon (Jordan et al. 2024) evens out an update's singular values, so rare features learn too.

    PyTorch's own takes only matrices.
    """

    def __init__(self, network: Network, weight_decay: float) -> None:
        self._network, self._weight_decay = network, weight_decay
        layers = [module for module in network.modules() if isinstance(module, Layer)]
        self._kernels = [layer.convolution.weight for layer in layers]
        self._momenta = [torch.zeros_like(kernel) for kernel in self._kernels]
        others = [
            p for part in (network.head, *(x.norm for x in layers)) for p in part.parameters()
        ]
        self._adam = torch.optim.Adam(others, fused=True)

    def descend(self, loss: Tensor, rate: float) -> None:
        self._network.zero_grad()
        loss.backward()
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        with torch.no_grad():
            for kernel, momentum in zip(self._kernels, self._momenta, strict=True):
                momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
                ahead = kernel.grad.lerp(momentum, _MOMENTUM).flatten(1)
                update = _orthogonalised(ahead) * (_LIKE_ADAM * math.sqrt(max(ahead.shape)))
                kernel -= rate * update.view(kernel.shape).add(kernel, alpha=self._weight_decay)

    def state(self) -> dict[str, Any]:
        return {"adam": self._adam.state_dict(), "momenta": self._momenta}

    def restore(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state["adam"])
        self._momenta = state["momenta"]


def _orthogonalised(matrix: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
