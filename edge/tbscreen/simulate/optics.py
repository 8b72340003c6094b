"""A fluorescence microscope's settings, and the point-spread function that follows from them."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float32]
WAVELENGTH_UM = 0.53


@dataclass(frozen=True, slots=True)
class Optics:
    """Levels are in the counts of an 8-bit camera, whatever `bits` is."""

    width: int = 2592
    height: int = 1944
    um_per_px: float = 0.25
    numerical_aperture: float = 0.4
    softness_um: float = 0.12  # Gaussian blur from everything but the pupil
    haze: float = 0.15  # the share of light scattered into a halo
    spherical_waves: float = 0.1
    astigmatism_waves: float = 0.05
    coma_waves: float = 0.05
    exposure: float = 1.0
    background: float = 12.0
    black_level: float = 4.0
    read_noise: float = 0.75
    counts_per_electron: float = 0.035
    vignetting: float = 0.2  # the share of light lost in the corners
    hot_pixels: float = 1e-4  # their share of all pixels
    field_stop: float | None = None  # its diameter, as a share of the shorter side
    bits: int = 8
    tint: tuple[float, float, float] | None = None  # blue, green and red gains; None is grey
    sensor_seed: int = 0

    @property
    def field_um(self) -> tuple[float, float]:
        return self.width * self.um_per_px, self.height * self.um_per_px

    def blur_radius_um(self, defocus_um: float) -> float:
        return abs(defocus_um) * self.numerical_aperture / math.sqrt(1 - self.numerical_aperture**2)


@lru_cache(maxsize=512)
def transfer_function(optics: Optics, defocus_um: float, side_px: int) -> Image:
    """The spectrum, packed as `cv2.dft` does, that blurs a square of `side_px` pixels."""
    # The intensity pattern holds frequencies up to 2 NA / wavelength, so sample finely enough.
    fine = int(np.ceil(optics.um_per_px * 4 * optics.numerical_aperture / WAVELENGTH_UM))
    frequency = np.fft.fftfreq(side_px * fine, optics.um_per_px / fine)
    u, v = np.meshgrid(*[frequency * WAVELENGTH_UM / optics.numerical_aperture] * 2, sparse=True)
    radius2 = np.minimum(u**2 + v**2, 1)
    turned = (u + 1j * v) * np.exp(1j * optics.sensor_seed)
    waves = (
        defocus_um / WAVELENGTH_UM * np.sqrt(1 - optics.numerical_aperture**2 * radius2)
        + optics.spherical_waves * 4 * (radius2**2 - radius2)
        + optics.astigmatism_waves * (turned**2).real
        + optics.coma_waves * (3 * radius2 - 2) * turned.imag
    )
    pupil = (u**2 + v**2 < 1) * np.exp(2j * np.pi * waves)
    spectrum = np.fft.fft2(np.abs(np.fft.ifft2(pupil)) ** 2)
    kept = np.fft.fftfreq(side_px, 1 / side_px).round().astype(int)
    spectrum = spectrum[np.ix_(kept, kept)] / spectrum[0, 0]
    decay = -2 * np.pi**2 * (frequency[kept] ** 2 + frequency[kept, None] ** 2)
    spectrum *= np.exp(decay * optics.softness_um**2)
    spectrum *= 1 - optics.haze + optics.haze * np.exp(decay * 0.9**2)
    return np.asarray(cv2.dft(np.fft.ifft2(spectrum).real.astype(np.float32)), np.float32)
