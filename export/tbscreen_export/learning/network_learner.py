"""Teaching the convolutional network."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from tbscreen.bundle.archive import Bundle
from tbscreen.bundle.manifest import Stain
from tbscreen.bundle.models import model_files
from tbscreen.cli.output import with_progress
from tbscreen.core.errors import BadInput
from tbscreen.vision.crops import CROP_PX, CROP_UM_PER_PX
from tbscreen.vision.detector import FieldAnalysis, Frame
from tbscreen.vision.network import NETWORK_MODEL, NetworkSettings
from tbscreen.vision.network_view import expose, rescale
from tbscreen_export.learning.learner import REVIEWED, Model
from tbscreen_export.learning.purity import trust_in
from tbscreen_export.network.fit import fine_tuning, fit, fit_afresh
from tbscreen_export.network.model import Network
from tbscreen_export.network.onnx_graph import from_onnx, to_onnx
from tbscreen_export.network.recipe import Recipe, TrainingField
from tbscreen_export.network.rods import appearance

VIEW_UM_PER_PX: dict[Stain, float] = {"zn": 0.24, "auramine": 0.3}
_TILE_PX = 144
_TILES_PER_FIELD = 4
_TILES_PER_SLIDE = 400
# Debris keeps a little of its score, so that a bacillus mistaken for it ranks low but is not lost.
_LEAST_TRUST = 0.1
_LUCK = 0.2  # in score
_REVIEWED_BOX = CROP_PX / 2 + np.array([-8, -8, 8, 8])
_REVIEWED_BORDER_PX = 24
_TOLERANCE = 0.1  # on logits that span 15, from weights stored in half precision


class _Tile(NamedTuple):
    field: TrainingField
    rows: NDArray[np.intp]  # of its boxes, in its slide's `looks`
    worth: float


class _Slide:
    """What is kept of a slide without boxes: how its detections look, and tiles round some."""

    def __init__(self) -> None:
        self.positive = False
        self.area_mm2 = 0.0
        self.looks: list[NDArray[np.float32]] = []  # a row for each detection, ending in its score
        self.tiles: list[_Tile] = []


class NetworkLearner:
    """`start` is a bundle to fine-tune."""

    def __init__(
        self,
        stain: Stain,
        recipe: Recipe,
        checkpoints: Path,
        start: Bundle | None = None,
    ) -> None:
        self._stain, self._checkpoints = stain, checkpoints
        self._recipe = recipe
        self._settings = NetworkSettings(um_per_px=VIEW_UM_PER_PX[stain])
        self._start_bundle, self._start = start, None
        if start:
            if (start.manifest.kind, start.smear.stain) != ("network", stain):
                raise BadInput(
                    f"{start.name} is not a network for {stain}. Start from one that is."
                )
            self._settings = start.model_settings(NetworkSettings)
            self._start = from_onnx(start.file(NETWORK_MODEL))
        self._random = np.random.default_rng(recipe.seed)
        self._fields: list[TrainingField] = []
        self._slides: dict[str, _Slide] = defaultdict(_Slide)

    def add_boxed(self, frame: Frame, um_per_px: float, boxes: ArrayLike, group: str) -> None:
        self._fields.append(self._field(frame, um_per_px, boxes, group))

    def add_negative(self, frame: Frame, um_per_px: float, seen: FieldAnalysis, group: str) -> None:
        self._add_unboxed(frame, um_per_px, seen, 0, group)

    def add_positive(
        self, frame: Frame, um_per_px: float, seen: FieldAnalysis, min_score: float, group: str
    ) -> None:
        self._slides[group].positive = True
        self._add_unboxed(frame, um_per_px, seen, min_score, group)

    def add_reviewed(self, crop: Frame, is_bacillus: bool) -> None:
        if self._stain == "zn" and crop.ndim == 2:
            raise BadInput("A reviewed crop is grey. Give only crops of Ziehl-Neelsen slides.")
        field = self._field(crop, CROP_UM_PER_PX, [_REVIEWED_BOX] * is_bacillus, REVIEWED)
        self._fields.append(replace(field, unjudged_px=_REVIEWED_BORDER_PX))

    def fit(self, left_out: Collection[str] = ()) -> Model:
        fields = [field for field in self._fields if field.group not in left_out]
        fields += _judged_tiles([s for name, s in self._slides.items() if name not in left_out])
        if not any(
            len(f.boxes) if f.trust is None else (f.trust > _LEAST_TRUST).any() for f in fields
        ):
            raise BadInput("Too few slides have bacilli to hold some out. Add positive slides.")
        progress = partial(with_progress, title="Training")
        recipe, start = self._recipe, self._start
        if start is None:
            network = fit_afresh(fields, recipe, self._checkpoints, progress)
        else:
            teacher = start if any(field.guessed for field in fields) else None
            recipe = fine_tuning(recipe, unlearning=teacher is not None)
            network = fit(fields, recipe, self._checkpoints, progress, teacher=teacher, start=start)
        origin = "from random weights"
        if self._start_bundle:
            origin = f"from the weights of bundle {self._start_bundle.sha256[:12]}"
        description = (
            f"A fully convolutional network of {sum(p.numel() for p in network.parameters()):,} "
            f"weights that reads {self._settings.um_per_px} µm pixels. It was trained {origin} for "
            f"{recipe.steps:,} steps of {recipe.batch} crops, with seed {recipe.seed}."
        )
        return Model("network", msgspec.to_builtins(self._settings), _files(network), description)

    def _field(self, frame: Frame, um_per_px: float, boxes: ArrayLike, group: str) -> TrainingField:
        view = rescale(frame, um_per_px, self._settings.um_per_px)
        scaled = np.asarray(boxes, np.float32).reshape(-1, 4) / view.to_frame
        return TrainingField(expose(view.pixels, self._stain), scaled, group)

    def _add_unboxed(
        self, frame: Frame, um_per_px: float, seen: FieldAnalysis, min_score: float, group: str
    ) -> None:
        slide, found = self._slides[group], [d for d in seen.detections if d.score >= min_score]
        slide.area_mm2 += seen.area_mm2
        if slide.positive and not found:
            return
        field = self._field(frame, um_per_px, [d.box for d in found], group)
        field = replace(field, guessed=slide.positive)
        scores = np.array([d.score for d in found], np.float32)
        for tile, rows in self._cut(field):
            # A long negative slide keeps its worst false alarms, and a positive one a fair sample.
            alarm = 0 if slide.positive else scores[rows].max(initial=0)
            worth = alarm + _LUCK * self._random.random()
            slide.tiles.append(_Tile(tile, len(slide.looks) + rows, worth))
        slide.tiles = heapq.nlargest(_TILES_PER_SLIDE, slide.tiles, lambda tile: tile.worth)
        if found:
            slide.looks.extend(np.column_stack([appearance(field), scores]))

    def _cut(self, field: TrainingField) -> Iterator[tuple[TrainingField, NDArray[np.intp]]]:
        """Tiles round the best detections, and one anywhere, each with the boxes that it holds."""
        size = np.array(field.pixels.shape[1::-1])
        centres = (field.boxes[:, :2] + field.boxes[:, 2:]) / 2
        for centre in [*centres[:_TILES_PER_FIELD], self._random.random(2) * size]:
            corner = np.minimum(centre - _TILE_PX / 2, size - _TILE_PX).clip(0).astype(int)
            x, y = corner
            inside = ((centres >= corner) & (centres < corner + _TILE_PX)).all(axis=1)
            pixels = field.pixels[y : y + _TILE_PX, x : x + _TILE_PX].copy()
            boxes = field.boxes[inside] - np.tile(corner, 2).astype(np.float32)
            yield replace(field, pixels=pixels, boxes=boxes), np.flatnonzero(inside)


def _judged_tiles(slides: Sequence[_Slide]) -> Iterator[TrainingField]:
    """Positive slides have debris too. Taught as bacilli there, it could never be unlearnt."""
    sides = [[slide for slide in slides if slide.positive == side] for side in (True, False)]
    found, false = (np.array([row for s in side for row in s.looks]) for side in sides)
    trust = np.array([1] * len(found) + [_LEAST_TRUST * row[-1] for row in false], np.float32)
    if len(found) and len(false):
        areas = (sum(slide.area_mm2 for slide in side) for side in sides)
        trust[: len(found)] = trust_in(found, false, *areas).clip(_LEAST_TRUST)
    for slide in (*sides[0], *sides[1]):
        own, trust = np.split(trust, [len(slide.looks)])
        yield from (replace(tile, trust=own[rows]) for tile, rows, _ in slide.tiles)


def _files(network: Network) -> dict[str, bytes]:
    """The reference outputs come from PyTorch, so loading also checks the export."""
    pixels = np.random.default_rng(0).normal(150, 3, (1, network.bands, 32, 32)).astype(np.float32)
    pixels[0, network.bands // 2, 15:17, 10:22] *= 0.8 if network.bands == 3 else 1.6
    with torch.no_grad():
        grid = network(torch.from_numpy(pixels)).contiguous().numpy()
    return model_files(NETWORK_MODEL, to_onnx(network), pixels, grid, _TOLERANCE)
