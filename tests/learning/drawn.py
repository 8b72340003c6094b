"""Drawn Ziehl-Neelsen fields: pink rods among blue cells and threads, by optical density."""

import cv2
import numpy as np

UM_PER_PX = 0.24
FUCHSIN = np.array([0.45, 1.0, 0.0])
METHYLENE_BLUE = np.array([0.15, 0.7, 1.0])
GLASS = np.array([170, 180, 200])


def zn_field(seed, rods=8, clumps=0, specks=0, size=(408, 304)):
    """A frame, and the boxes of its single rods. `specks` are rods, a little bluer."""
    rng = np.random.default_rng(seed)
    width, height = size
    blue, pink, violet = np.zeros((3, height, width), np.float32)
    for _ in range(width * height // 4000):
        centre, axes = rng.integers(0, size), rng.integers(4, 16, 2)
        cv2.ellipse(blue, centre, axes, rng.uniform(0, 180), 0, 360, rng.uniform(0.2, 0.6), -1)
    for _ in range(width * height // 400):
        cv2.circle(blue, rng.integers(0, size), 1, rng.uniform(0.1, 0.4), -1)
    places = np.mgrid[24 : width - 23 : 40, 24 : height - 23 : 40].reshape(2, -1).T
    places = iter(rng.permutation(places))
    boxes = [_rod(pink, next(places), rng.uniform(0, np.pi)) for _ in range(rods)]
    for _ in range(specks):
        _rod(violet, next(places), rng.uniform(0, np.pi))
    for _ in range(clumps):
        centre, angle = next(places), rng.uniform(0, np.pi)
        for _ in range(6):
            _rod(pink, centre + rng.uniform(-4, 4, 2), angle + rng.normal(0, 0.4))
    density = (
        blue[..., None] * METHYLENE_BLUE
        + pink[..., None] * FUCHSIN
        + violet[..., None] * (FUCHSIN + 0.25 * METHYLENE_BLUE)
    )
    light = GLASS * np.exp(-cv2.GaussianBlur(density, (0, 0), 0.9))
    return (light + rng.normal(0, 0.6, light.shape)).round().astype(np.uint8), boxes


def _rod(layer, centre, angle):
    reach = 6 * np.array([np.cos(angle), np.sin(angle)])
    ends = np.array([centre - reach, centre + reach])
    left, top = (ends.min(axis=0) - 4).astype(int)
    stroke = np.zeros((24, 24), np.uint8)
    cv2.line(stroke, *np.rint((ends - (left, top)) * 16).astype(int), 255, 1, cv2.LINE_AA, 4)
    layer[top : top + 24, left : left + 24] += stroke * (0.3 / 255)
    return [left, top, *(ends.max(axis=0) + 5).astype(int)]


def write_zn_slide(folder, seed, fields, **content):
    folder.mkdir(parents=True)
    (folder / "microscope.toml").write_text(f"um_per_px = {UM_PER_PX}\n")
    rows = ["file,xmin,ymin,xmax,ymax"]
    for number in range(fields):
        frame, boxes = zn_field([seed, number], **content)
        cv2.imwrite(str(folder / f"{number}.png"), frame)
        rows += [f"{number}.png,{','.join(map(str, box))}" for box in boxes or [[""] * 4]]
    (folder / "boxes.csv").write_text("\n".join(rows))
