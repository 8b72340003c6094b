import numpy as np
import pytest

from tbscreen.simulate.micrometer import Micrometer
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.station.entry import Refused
from tbscreen.station.microscope_setup import measured_pixel_size


@pytest.mark.parametrize(("um_per_px", "degrees"), [(0.09, 3), (0.31, 45), (0.5, 91), (1.0, 160)])
def test_the_pixel_size_is_measured_within_half_a_percent(um_per_px, degrees):
    frame = Micrometer(degrees=degrees).picture(Optics(1280, 960, um_per_px), 7, 5, defocus_um=2)
    assert measured_pixel_size(frame, "10")[0] == pytest.approx(um_per_px, rel=0.005)


def test_bright_lines_in_colour_under_uneven_light_measure_the_same():
    frame = 200.0 - Micrometer().picture(Optics(1280, 960, 0.25))
    frame = np.uint8(frame[..., None] * np.linspace(0.5, 1, 1280)[:, None] * (0.1, 1, 0.4))
    assert measured_pixel_size(frame, "10,0")[0] == pytest.approx(0.25, rel=0.005)


@pytest.mark.parametrize("scene", ["smear", "noise", "black"])
def test_a_picture_with_no_ruling_gives_no_size(scene):
    frame = {
        "smear": render(Smear(1, cells=3), Optics(1280, 960)).frame,
        "noise": np.random.default_rng(0).integers(0, 255, (960, 1280), np.uint8),
        "black": np.zeros((960, 1280), np.uint8),
    }[scene]
    with pytest.raises(Refused, match="No evenly spaced lines"):
        measured_pixel_size(frame, "10")
