"""A stage micrometer: a ruler on a slide, with a longer tick at every fifth and tenth division."""

from dataclasses import dataclass

import cv2
import numpy as np

from tbscreen.simulate.optics import Optics
from tbscreen.vision.detector import Frame

_FRACTION_BITS = 4


@dataclass(frozen=True, slots=True)
class Micrometer:
    division_um: float = 10.0
    divisions: int = 100
    degrees: float = 2.0

    def picture(
        self, optics: Optics, x_um: float = 0, y_um: float = 0, defocus_um: float = 0, shot: int = 0
    ) -> Frame:
        glass = np.full((optics.height, optics.width), 150, np.uint8)
        turn = np.exp(1j * np.radians(self.degrees))
        centre = complex(optics.width, optics.height) / 2
        thickness = max(1, round(0.15 * self.division_um / optics.um_per_px))
        for tick in range(self.divisions + 1):
            length = 9 if tick % 10 == 0 else 7 if tick % 5 == 0 else 5
            ends = (tick - self.divisions / 2 + 1j * np.array([3, 3 - length])) * self.division_um
            ends = (ends * turn - complex(x_um, y_um)) / optics.um_per_px + centre
            points = np.rint(np.column_stack([ends.real, ends.imag]) * 2**_FRACTION_BITS)
            start, end = points.astype(int).tolist()
            cv2.line(glass, start, end, (30,), thickness, cv2.LINE_AA, _FRACTION_BITS)
        side = 2 * round((0.3 + optics.blur_radius_um(defocus_um)) / optics.um_per_px) + 1
        noise = np.random.default_rng(shot).integers(0, 8, glass.shape, np.uint8)
        return cv2.add(cv2.blur(glass, (side, side)), noise)
