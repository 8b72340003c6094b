"""The backbones, with parameters named as in their published weights, and the mapping head."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from tbscreen.core.errors import BadInput


class Block(nn.Module):
    """A residual block of two 3x3 convolutions, or a 1x1, 3x3, 1x1 bottleneck."""

    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        shapes = [(inputs, width, 3, stride), (width, width, 3, 1)]
        if bottleneck:
            shapes = [(inputs, width, 1, 1), (width, width, 3, stride), (width, self.outputs, 1, 1)]
        self.steps = [_convolution(*shape) for shape in shapes]
        for number, (convolution, norm) in enumerate(self.steps, 1):
            self.add_module(f"conv{number}", convolution)
            self.add_module(f"bn{number}", norm)
        self.downsample = nn.Sequential()
        if stride > 1 or inputs != self.outputs:
            self.downsample.extend(nn.Sequential(*_convolution(inputs, self.outputs, 1, stride)))

    def forward(self, inputs: Tensor) -> Tensor:
        values = inputs
        for number, (convolution, norm) in enumerate(self.steps):
            values = norm(convolution(functional.relu(values) if number else values))
        return functional.relu(values + self.downsample(inputs))


def _convolution(
    inputs: int, outputs: int, size: int, stride: int
) -> tuple[nn.Conv2d, nn.BatchNorm2d]:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


class ResNet(nn.Module):
    """He et al. 2016, for grey pictures."""

    def __init__(self, depths: tuple[int, ...], bottleneck: bool = False) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(1, 64, 7, 2)
        self.width = 64
        self.blocks: list[Block] = []
        for stage, depth in enumerate(depths):
            for place in range(depth):
                stride = 2 if stage and not place else 1
                self.blocks.append(Block(self.width, 64 << stage, stride, bottleneck))
                self.width = self.blocks[-1].outputs
            self.add_module(f"layer{stage + 1}", nn.Sequential(*self.blocks[-depth:]))

    def forward(self, views: Tensor) -> Tensor:
        values = functional.max_pool2d(functional.relu(self.bn1(self.conv1(views))), 3, 2, 1)
        for block in self.blocks:
            values = block(values)
        return values

    def load_published(self, weights: dict[str, Tensor]) -> None:
        weights["conv1.weight"] = weights["conv1.weight"].sum(1, keepdim=True)
        self.load_state_dict({name: weights[name] for name in self.state_dict()})

    def layers(self) -> list[list[nn.Parameter]]:
        return [list(self.parameters())]


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.qkv, self.dense = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.scale1, self.scale2 = nn.Parameter(torch.ones(width)), nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.qkv(self.norm1(tokens)).unflatten(-1, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        tokens = torch.addcmul(tokens, self.scale1, self.dense(attended))
        hidden = functional.gelu(self.fc1(self.norm2(tokens)))
        return torch.addcmul(tokens, self.scale2, self.fc2(hidden))


class Dino(nn.Module):
    """DINOv2's vision transformer (Oquab et al. 2023). Too slow for the station, so it teaches."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.patches = nn.Conv2d(1, width, 14, 14)
        self.summary = nn.Parameter(torch.zeros(1, 1, width))
        self.places = nn.Parameter(torch.zeros(1, width, 16, 16))
        self.blocks = nn.Sequential(*(_Attention(width) for _ in range(12)))
        self.norm = nn.LayerNorm(width, 1e-6)

    def forward(self, views: Tensor) -> Tensor:
        grid = self.patches(views) + self.places
        tokens = torch.cat([self.summary.expand(len(views), -1, -1), grid.flatten(2).mT], dim=1)
        features: Tensor = self.norm(self.blocks(tokens))[:, 1:].mT.unflatten(2, grid.shape[2:])
        return features

    def load_published(self, weights: dict[str, Tensor]) -> None:
        places = weights["embeddings.position_embeddings"]
        grid = places[:, 1:].mT.unflatten(2, (37, 37))
        state = {
            "summary": weights["embeddings.cls_token"] + places[:, :1],
            "places": functional.interpolate(grid, self.places.shape[2:], mode="bicubic"),
            "patches.weight": weights["embeddings.patch_embeddings.projection.weight"].sum(1, True),
            "patches.bias": weights["embeddings.patch_embeddings.projection.bias"],
            "norm.weight": weights["layernorm.weight"],
            "norm.bias": weights["layernorm.bias"],
        }
        sources = {
            "norm1": ["norm1"],
            "norm2": ["norm2"],
            "qkv": [f"attention.attention.{part}" for part in ("query", "key", "value")],
            "dense": ["attention.output.dense"],
            "fc1": ["mlp.fc1"],
            "fc2": ["mlp.fc2"],
        }
        for number in range(len(self.blocks)):
            ours, theirs = f"blocks.{number}", f"encoder.layer.{number}"
            for half in "12":
                state[f"{ours}.scale{half}"] = weights[f"{theirs}.layer_scale{half}.lambda1"]
            for name, parts in sources.items():
                for kind in ("weight", "bias"):
                    joined = torch.cat([weights[f"{theirs}.{part}.{kind}"] for part in parts])
                    state[f"{ours}.{name}.{kind}"] = joined
        self.load_state_dict(state)

    def layers(self) -> list[list[nn.Parameter]]:
        """From the input up, so that earlier layers can learn more slowly."""
        first = [*self.patches.parameters(), self.summary, self.places]
        return [first, *(list(part.parameters()) for part in (*self.blocks, self.norm))]


@dataclass(frozen=True, slots=True)
class Backbone:
    repository: str  # on the Hugging Face hub
    build: Callable[[], ResNet | Dino]


BACKBONES = {
    "resnet18": Backbone("timm/resnet18.a1_in1k", lambda: ResNet((2, 2, 2, 2))),
    "resnet18-short": Backbone("timm/resnet18.a1_in1k", lambda: ResNet((2, 2, 2))),
    "resnet50": Backbone("timm/resnet50.a1_in1k", lambda: ResNet((3, 4, 6, 3), bottleneck=True)),
    "dinov2-small": Backbone("facebook/dinov2-small", lambda: Dino(384)),
}


class Mapper(nn.Module):
    """A backbone with outputs at every place: class activation maps (Zhou et al. 2016)."""

    def __init__(self, backbone: str, outputs: int) -> None:
        super().__init__()
        self.backbone = BACKBONES[backbone].build()
        self.head = nn.Conv2d(self.backbone.width, outputs, 1)
        nn.init.normal_(self.head.weight, std=0.002)

    def forward(self, views: Tensor) -> Tensor:
        maps: Tensor = self.head(self.backbone(views))
        return maps.float()


def pretrained(backbone: str, outputs: int, folder: Path | None) -> Mapper:
    """Start from the hub's weights, or from `folder`/OWNER/NAME/model.safetensors."""
    repository = BACKBONES[backbone].repository
    if folder is None:
        from huggingface_hub import hf_hub_download

        try:
            path = Path(hf_hub_download(repository, "model.safetensors"))
        except OSError as error:
            raise BadInput(
                f"{repository} could not be downloaded. Connect to the internet, or give --weights."
            ) from error
    else:
        path = folder / repository / "model.safetensors"
    network = Mapper(backbone, outputs)
    network.backbone.load_published(
        {name: value.float() for name, value in load_file(path).items()}
    )
    return network


def pooled(maps: Tensor, peaked: bool) -> Tensor:
    """A logit for each map. A soft maximum lets a small lesion decide; the paper takes the mean."""
    cells = maps.flatten(2)
    return cells.logsumexp(2) - math.log(cells.shape[2]) if peaked else cells.mean(2)
