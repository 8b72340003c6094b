"""Turning trained networks into a bundle's files."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tbscreen.bundle.models import model_files
from tbscreen.xray.framing import SQUARE_PX, WHOLE, gate_view, network_view
from tbscreen.xray.lite import LiteModel
from tbscreen.xray.reader import GATE_FILE, TRIAGE_FILE, film_logit, scored_box
from tbscreen.xray.refusal import GATE_CLASSES
from tbscreen_export.xray.drawing import Canvas, lung_shapes
from tbscreen_export.xray.films import FilmSet
from tbscreen_export.xray.networks import Mapper
from tbscreen_export.xray.tflite import int8_model

_CALIBRATION_FILMS = 48
# ARM and x86 round int8 sums differently, by a few steps; a broken runtime is off by far more.
_TOLERANCE = 1.0


def gate_files(network: Mapper, pictures: Tensor) -> dict[str, bytes]:
    chosen = pictures[_spread(len(pictures)), 0].numpy()
    good = torch.from_numpy(np.stack([gate_view(picture) for picture in chosen]))[:, None]
    few = good[::6]
    noise = torch.randn(few.shape, generator=torch.Generator().manual_seed(0))
    views = torch.cat([good, -few, few.flip(2), few.mT, noise])
    content = int8_model(network, len(GATE_CLASSES) + 4, views)
    return _with_reference(GATE_FILE, content, gate_view(_drawn_chest()))


def triage_files(network: Mapper, films: FilmSet, as_published: bool) -> dict[str, bytes]:
    views = torch.from_numpy(np.stack(_views(films[_spread(len(films))], as_published)))
    content = int8_model(network, 1, views[:, None])
    return _with_reference(TRIAGE_FILE, content, network_view(_drawn_chest(), WHOLE))


def int8_logits(content: bytes, films: FilmSet, as_published: bool) -> NDArray[np.float32]:
    """As the station computes them."""
    model = LiteModel(content)
    return np.array([film_logit(model(view), as_published) for view in _views(films, as_published)])


def _views(films: FilmSet, as_published: bool) -> list[NDArray[np.float32]]:
    pairs = zip(films.pictures[:, 0].numpy(), films.lungs.numpy(), strict=True)
    return [network_view(picture, scored_box(lungs, as_published)) for picture, lungs in pairs]


def _spread(count: int) -> Tensor:
    return torch.linspace(0, count - 1, min(count, _CALIBRATION_FILMS)).long()


def _with_reference(name: str, content: bytes, view: NDArray[np.float32]) -> dict[str, bytes]:
    return model_files(name, content, view, LiteModel(content)(view), _TOLERANCE)


def _drawn_chest() -> NDArray[np.uint8]:
    """The reference input is drawn, so that no patient's film travels in the bundle."""
    canvas = Canvas(1, SQUARE_PX, torch.device("cpu"))
    lungs = lung_shapes(canvas.x * 1.3 - 0.15, canvas.y * 1.3 - 0.15)
    ribs = (canvas.y * 70 + (canvas.x - 0.5).abs() * 20).sin()
    picture: NDArray[np.uint8] = (220 - lungs * (140 + 25 * ribs))[0, 0].byte().numpy()
    return picture
