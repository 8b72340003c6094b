"""A convolutional network as a bacillus detector, for either stain."""

import math
from typing import Annotated

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from tbscreen.bundle.archive import Bundle
from tbscreen.bundle.models import OnnxModel
from tbscreen.core.refusal import Refusal
from tbscreen.vision.cascade import checked_frame, is_searchable
from tbscreen.vision.detector import Detection, FieldAnalysis, Frame
from tbscreen.vision.network_clumps import clumps_to_add
from tbscreen.vision.network_gates import BrightfieldGate, FluorescenceGate, Gate, Sight
from tbscreen.vision.network_grid import CELL_PX, OUTPUTS, Floats, find_bacilli
from tbscreen.vision.network_second_look import with_second_look
from tbscreen.vision.network_view import View, expose, rescale

NETWORK_MODEL = "network.onnx"
_SIDE_MULTIPLE = 8
_TILE_PX = 512  # bounds the memory that a large frame takes
_CONTEXT_PX = 48


class NetworkSettings(msgspec.Struct, frozen=True, kw_only=True):
    um_per_px: Annotated[float, msgspec.Meta(ge=0.1, le=1)]  # of the network's input


class NetworkDetector:
    def __init__(self, bundle: Bundle, um_per_px: float, threads: int = 1) -> None:
        self.bundle = bundle
        self.um_per_px = um_per_px
        self._view_um_per_px = bundle.model_settings(NetworkSettings).um_per_px
        self._network = OnnxModel(bundle, NETWORK_MODEL, threads)
        self._gate: Gate = (
            BrightfieldGate(self._view_um_per_px)
            if bundle.smear.stain == "zn"
            else FluorescenceGate(um_per_px)
        )

    def analyse(self, frame: Frame, min_score: float | None = None) -> FieldAnalysis:
        frame = checked_frame(frame)
        if not is_searchable(frame, self.um_per_px):
            return FieldAnalysis(Refusal.TOO_SMALL, 0.0)
        view = rescale(frame, self.um_per_px, self._view_um_per_px)
        sight = self._gate.inspect(frame, view.pixels)
        if sight.reason:
            return FieldAnalysis(sight.reason, sight.focus)
        usual = self.bundle.smear.min_score
        boxes, scores = self._search(view, sight, usual)
        # The gate counts at the bundle's threshold, so that `min_score` cannot change its verdict.
        if reason := sight.verdict(int(np.count_nonzero(scores >= usual))):
            return FieldAnalysis(reason, sight.focus)
        order = np.argsort(-scores, kind="stable")
        order = order[scores[order] >= (usual if min_score is None else min_score)]
        corners = np.rint(boxes[order] * view.to_frame).clip(0, frame.shape[1::-1] * 2).astype(int)
        detections = tuple(
            Detection((xmin, ymin, xmax, ymax), score)
            for (xmin, ymin, xmax, ymax), score in zip(
                corners.tolist(), scores[order].tolist(), strict=True
            )
        )
        return FieldAnalysis(
            None, sight.focus, sight.area_mm2, detections, sight.usable, sight.fingerprint
        )

    def _search(self, view: View, sight: Sight, usual: float) -> tuple[Floats, NDArray[np.float64]]:
        pixels = expose(view.pixels, self.bundle.smear.stain)
        size = pixels.shape[1], pixels.shape[0]
        inside = cv2.resize(sight.lit.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
        if not sight.lit.all():
            # A field stop's black would upset the background of everything near its rim.
            pixels[inside == 0] = cv2.mean(pixels, inside)[: pixels.shape[2]]
        grid = with_second_look(self._grid(pixels), pixels, self._grid)
        boxes, scores = find_bacilli(grid, size)
        if sight.shows_clumps:
            clumps = clumps_to_add(pixels, boxes[scores >= usual])
            boxes, scores = np.vstack([boxes, clumps]), np.append(scores, [usual] * len(clumps))
        x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).astype(int).T
        kept = inside[y, x] > 0
        return boxes[kept], scores[kept]

    def _grid(self, pixels: NDArray[np.uint8]) -> Floats:
        below, after = (-side % _SIDE_MULTIPLE for side in pixels.shape[:2])
        padded = np.pad(pixels.transpose(2, 0, 1), ((0, 0), (0, below), (0, after)), "edge")
        _, height, width = padded.shape
        grid = np.empty((OUTPUTS, height // CELL_PX, width // CELL_PX), np.float32)
        for rows, cell_rows, own_rows in _tiles(height):
            for columns, cell_columns, own_columns in _tiles(width):
                tile = self._network(padded[None, :, rows, columns].astype(np.float32))
                grid[:, cell_rows, cell_columns] = tile[0, :, own_rows, own_columns]
        return grid


def _tiles(length: int) -> list[tuple[slice, slice, slice]]:
    """Along one axis: each tile's pixels, its cells in the whole grid, and those in its own."""
    step = math.ceil(length / math.ceil(length / _TILE_PX) / _SIDE_MULTIPLE) * _SIDE_MULTIPLE
    tiles = []
    for start in range(0, length, step):
        end, first = min(start + step, length), max(start - _CONTEXT_PX, 0)
        cells = slice(start // CELL_PX, end // CELL_PX)
        own = slice((start - first) // CELL_PX, (end - first) // CELL_PX)
        tiles.append((slice(first, end + _CONTEXT_PX), cells, own))
    return tiles
