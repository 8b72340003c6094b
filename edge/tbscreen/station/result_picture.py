"""One picture of a scan: its best detections, and the path that the posterior took."""

import io
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from tbscreen.core.fixedpoint import NANO
from tbscreen.core.sequential import Decision, Evidence, SafeRule
from tbscreen.store import scans
from tbscreen.store.database import Store
from tbscreen.store.gallery import GALLERY_SIZE, GalleryItem, unpack_gallery

_SIZE = (1120, 500)
_PAPER, _INK, _FAINT, _GRID = "#10161d", "#e8eef4", "#9fb0c0", "#33414f"
_COLOURS = {
    Decision.POSITIVE: "#ff7a70",
    Decision.NEGATIVE: "#6fd6a0",
    Decision.INCONCLUSIVE: "#ffc857",
}
_GALLERY_CORNER, _TILE, _TILES_ACROSS = (24, 128), 86, 6
_PLOT = (610, 128, 1096, 440)


def result_picture(store: Store, scan: scans.Scan) -> bytes:
    """A PNG."""
    canvas = Image.new("RGB", _SIZE, _PAPER)
    pen = ImageDraw.Draw(canvas)
    result, evidence = scan.result, scan.result.evidence
    _write(pen, (24, 20), f"{result.specimen}: {result.decision}", _COLOURS[result.decision], 30)
    grade = f"Grade {result.grade}{', provisional' if result.provisional else ''}"
    counts = f"{evidence.bacilli} detections in {evidence.fields} fields"
    _write(pen, (24, 62), f"{grade}. {counts}. Not yet reviewed by a person.", _INK, 17)

    fields = scans.fields_of(store, scan.name)
    candidates = [candidate for field in fields for candidate in field.candidates]
    gallery = unpack_gallery(scans.best_gallery(store, candidates))
    title = f"Best {len(gallery)} detections" if len(candidates) > GALLERY_SIZE else "Detections"
    _write(pen, (24, 102), title if gallery else "No detections", _FAINT)
    _paste_gallery(canvas, pen, gallery)
    _draw_path(pen, scan.started.rule, [Evidence(), *(field.evidence for field in fields)])

    png = io.BytesIO()
    canvas.save(png, "PNG")
    return png.getvalue()


def _paste_gallery(
    canvas: Image.Image, pen: ImageDraw.ImageDraw, gallery: Sequence[GalleryItem]
) -> None:
    for place, item in enumerate(gallery):
        row, column = divmod(place, _TILES_ACROSS)
        x, y = _GALLERY_CORNER[0] + column * _TILE, _GALLERY_CORNER[1] + row * _TILE
        canvas.paste(Image.open(io.BytesIO(item.jpeg)).resize((_TILE - 4, _TILE - 4)), (x, y))
        _write(pen, (x + 3, y + 2), f"{item.score_milli / 1000:.2f}", _FAINT, 11)


def _draw_path(pen: ImageDraw.ImageDraw, rule: SafeRule, path: Sequence[Evidence]) -> None:
    left, top, right, bottom = _PLOT
    lines = {
        Decision.NEGATIVE: rule.calibration.negative_at_nano / NANO,
        Decision.POSITIVE: rule.calibration.positive_at_nano / NANO,
    }
    log_odds = [evidence.log_odds_nano / NANO for evidence in path]
    low, high = min(*log_odds, *lines.values()), max(*log_odds, *lines.values())
    low, high = low - (high - low) / 8, high + (high - low) / 8
    length_mm2 = rule.scale.length_um2 / 1e6
    widest = 1.1 * max(length_mm2, path[-1].area_mm2)

    def at(area_mm2: float, value: float) -> tuple[float, float]:
        x = left + (right - left) * area_mm2 / widest
        return x, top + (bottom - top) * (high - value) / (high - low)

    _write(pen, (left, 102), "Evidence for negative (log odds)", _FAINT)
    pen.rectangle(_PLOT, outline=_GRID)
    pen.line([at(length_mm2, low), at(length_mm2, high)], _GRID, 2)
    _write(pen, (at(length_mm2, 0)[0], bottom + 8), "one length", _FAINT, 13, "ma")
    _write(pen, ((left + right) / 2, bottom + 30), "Area examined", _FAINT, anchor="ma")
    for decision, value in lines.items():
        pen.line([at(0, value), at(widest, value)], _COLOURS[decision])
        above = decision is Decision.NEGATIVE
        x, y = at(length_mm2, value)
        place, anchor = (x - 8, y + (-4 if above else 4)), "rd" if above else "ra"
        _write(pen, place, f"{decision} at {value:.1f}", _COLOURS[decision], 13, anchor)
    for value in {0, round(min(log_odds))}:
        _write(pen, (left - 6, at(0, value)[1]), str(value), _FAINT, 13, "rm")
    points = [at(evidence.area_mm2, value) for evidence, value in zip(path, log_odds, strict=True)]
    pen.line(points, _INK, 3, joint="curve")
    pen.circle(points[-1], 5, _INK)


def _write(
    pen: ImageDraw.ImageDraw,
    place: tuple[float, float],
    text: str,
    colour: str,
    size: int = 15,
    anchor: str = "la",
) -> None:
    pen.text(place, text, colour, ImageFont.load_default(size), anchor)
