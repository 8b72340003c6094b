"""One grey 0.25 µm field as other cameras would give it. Each copy is (frame, µm per pixel)."""

import cv2
import numpy as np


def jpeg(frame, quality=85):
    content = cv2.imencode(".jpg", frame, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    return cv2.imdecode(content, cv2.IMREAD_UNCHANGED)


def with_hot_pixels(frame, share=0.001):
    hot = frame.copy()
    hot.flat[np.random.default_rng(0).integers(0, hot.size, int(share * hot.size))] = 255
    return hot


def turned(frame, degrees):
    """On a black canvas large enough to keep every corner."""
    height, width = frame.shape
    side = int(np.hypot(height, width))
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    matrix[:, 2] += (side - width) / 2, (side - height) / 2
    return cv2.warpAffine(frame, matrix, (side, side))


def resampled(frame, um_per_px):
    zoom = 0.25 / um_per_px
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    return cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=method), um_per_px


COPIES = {
    "as captured": lambda frame: (frame, 0.25),
    "12 bits in 16": lambda frame: (frame.astype(np.uint16) * 16, 0.25),
    "green on black": lambda frame: (cv2.merge([0 * frame, frame, 0 * frame]), 0.25),
    "JPEG, quality 85": lambda frame: (jpeg(frame), 0.25),
    "twice as bright": lambda frame: (cv2.add(frame, frame), 0.25),
    "turned 90°": lambda frame: (np.rot90(frame), 0.25),
    "turned 30°": lambda frame: (turned(frame, 30), 0.25),
    "0.1% hot pixels": lambda frame: (with_hot_pixels(frame), 0.25),
    "0.15 µm": lambda frame: resampled(frame, 0.15),
    "0.37 µm": lambda frame: resampled(frame, 0.37),
    "0.5 µm": lambda frame: resampled(frame, 0.5),
}
