"""The Ziehl-Neelsen detector on real fields: its speed, and whether its counts hold.

python -m benchmarks.zn [FOLDER [FIELDS]]
"""

import statistics
import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import tbscreen
from benchmarks.yardstick import cpu_ms, yardstick_ms
from tbscreen.core.folders import images_in
from tbscreen.vision.images import read_frame
from tests.support import PUBLIC_DATA

UM_PER_PX = 0.06
TARGET_YARDSTICKS = 2.55


def with_hot_pixels(frame):
    rng = np.random.default_rng(0)
    spoilt = frame.copy()
    spoilt.ravel()[rng.integers(frame.size, size=frame.size // 2000)] = 255
    return spoilt


def at_pixel_size(um_per_px, frame):
    zoom = UM_PER_PX / um_per_px
    return cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)


def as_jpeg(frame):
    return cv2.imdecode(cv2.imencode(".jpg", frame, (cv2.IMWRITE_JPEG_QUALITY, 70))[1], 1)


VARIANTS = {
    "12 bits in 16": (lambda frame: frame.astype(np.uint16) << 4, UM_PER_PX),
    "twice as bright, in 16 bits": (lambda frame: frame.astype(np.uint16) << 5, UM_PER_PX),
    "half as bright": (lambda frame: frame >> 1, UM_PER_PX),
    "1.4 times as bright, clipped": (partial(cv2.convertScaleAbs, alpha=1.4), UM_PER_PX),
    "twice as bright, clipped": (partial(cv2.convertScaleAbs, alpha=2), UM_PER_PX),
    "JPEG, quality 70": (as_jpeg, UM_PER_PX),
    "rotated": (np.rot90, UM_PER_PX),
    "hot pixels": (with_hot_pixels, UM_PER_PX),
    **{f"{um} µm pixels": (partial(at_pixel_size, um), um) for um in (0.15, 0.25, 0.35, 0.5)},
}


def speed(frames):
    detector = tbscreen.load_detector("zn", threads=1)
    ratios = [
        cpu_ms(partial(detector.analyse, frame), 5) / yardstick_ms(5) for frame in frames[:12]
    ]
    print(f"{statistics.median(ratios):.2f} yardsticks a field (target {TARGET_YARDSTICKS})")
    richest = max(frames, key=lambda frame: len(detector.analyse(frame).detections))
    detector = tbscreen.load_detector("zn", um_per_px=0.24, threads=1)
    for side in (1, 3, 10):
        mosaic = np.tile(at_pixel_size(0.24, richest), (side, side, 1))
        found = len(detector.analyse(mosaic).detections)
        each = cpu_ms(partial(detector.analyse, mosaic), 3) / side**2
        print(f"{side**2} fields in one frame: {found} bacilli, {each:.1f} ms a field")


def robustness(frames):
    usual = [tbscreen.load_detector("zn").analyse(frame) for frame in frames]
    print(
        f"Counts against the {sum(len(f.detections) for f in usual)} as stored (target 0.75-1.25):"
    )
    for name, (change, um_per_px) in VARIANTS.items():
        detector = tbscreen.load_detector("zn", um_per_px=um_per_px)
        pairs = zip(usual, (detector.analyse(change(frame)) for frame in frames), strict=True)
        kept = [(len(old.detections), len(new.detections)) for old, new in pairs if new.usable]
        before, after = np.sum(kept, axis=0) if kept else (1, np.nan)
        print(f"  {name:30} {after / before:.2f}, with {len(frames) - len(kept)} fields refused")


if __name__ == "__main__":
    data = PUBLIC_DATA
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else data / "smear-zn" / "test"
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 40
    fields = [read_frame(path) for path in images_in(folder)[:count]]
    speed(fields)
    robustness(fields)
