"""Simulated training fields, each from another microscope and saved in another way."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import TILE_UM, Smear
from tbscreen.vision.detector import Frame
from tbscreen_export.cascade.examples import Candidates, Examples, describe, from_boxed_field

TRAINING_SEEDS = 10**9  # training slides start here, far from any seed that people type
_FIELD_UM = 480


def simulated_examples(fields: int, seed: int = 0) -> Iterator[Examples]:
    """About 600 labelled objects from each field."""
    for field in simulated_fields(fields, seed):
        yield from_boxed_field(*field)


def simulated_fields(fields: int, seed: int = 0) -> Iterator[tuple[Candidates, ArrayLike, str]]:
    """Each field's objects, the boxes of its bacilli, and its name."""
    for number in range(fields):
        rng = np.random.default_rng([seed, number])
        optics = _any_microscope(rng)
        smear = Smear(
            TRAINING_SEEDS + int(rng.integers(10**9)),
            bacilli_per_mm2=1300,
            debris=4,
            elongated=5,
            curls_per_mm2=150,
            clumping=0.18,
            stain=log_uniform(rng, 0.5, 1.6),
            cells=log_uniform(rng, 0.3, 2.5),
            depth_um=rng.uniform(0.4, 1.1),
        )
        field = render(smear, optics, TILE_UM / 2, TILE_UM / 2, rng.normal(0, 0.9))
        frame = _as_people_save_it(field.frame, optics.um_per_px, rng)
        zoom = frame.shape[1] / optics.width
        candidates = describe(frame, optics.um_per_px / zoom * rng.uniform(0.94, 1.06))
        yield candidates, np.array(field.boxes) * zoom, f"simulated {number}"


def _any_microscope(rng: Generator) -> Optics:
    um_per_px = float(rng.choice([0.25, 0.25, log_uniform(rng, 0.18, 0.5)]))
    side = round(_FIELD_UM / um_per_px)
    return Optics(
        width=side,
        height=side,
        um_per_px=um_per_px,
        numerical_aperture=float(rng.choice([0.4, 0.4, 0.45, 0.5])),
        softness_um=rng.triangular(0.0, 0.1, 0.33),
        haze=rng.uniform(0.03, 0.35),
        spherical_waves=rng.normal(0.05, 0.08),
        astigmatism_waves=rng.normal(0, 0.07),
        coma_waves=rng.normal(0, 0.07),
        exposure=log_uniform(rng, 0.6, 2.0),
        background=log_uniform(rng, 7, 25),
        black_level=rng.uniform(0, 8),
        read_noise=log_uniform(rng, 0.5, 1.5),
        counts_per_electron=log_uniform(rng, 0.015, 0.12),
        vignetting=rng.uniform(0, 0.4),
        hot_pixels=log_uniform(rng, 2e-5, 1e-3),
        bits=int(rng.choice([8, 8, 8, 12])),
        sensor_seed=int(rng.integers(1000)),
    )


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _as_people_save_it(frame: Frame, um_per_px: float, rng: Generator) -> Frame:
    is_8_bit = frame.itemsize == 1
    if is_8_bit and rng.random() < 0.15:  # a phone's tone curve and sharpening
        frame = cv2.LUT(frame, (255 * np.linspace(0, 1, 256) ** rng.uniform(0.7, 1.2)).astype("u1"))
        frame = cv2.addWeighted(
            frame, 1.5, cv2.GaussianBlur(frame, (0, 0), 0.5 / um_per_px), -0.5, 0
        )
    if rng.random() < 0.15:
        frame = cv2.add(frame, frame)
    if um_per_px == 0.25 and rng.random() < 0.35:
        zoom = um_per_px / log_uniform(rng, 0.18, 0.5)
        method = int(rng.choice([cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC]))
        frame = cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=method)
    if is_8_bit and rng.random() < 0.25:
        if rng.random() < 0.3:
            frame = cv2.merge([0 * frame, frame, 0 * frame])
        quality = (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 96)))
        frame = cv2.imdecode(cv2.imencode(".jpg", frame, quality)[1], cv2.IMREAD_UNCHANGED)
    return frame
