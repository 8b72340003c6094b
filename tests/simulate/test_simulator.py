import tomllib
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest
from scipy.special import j1

from tbscreen.simulate.optics import WAVELENGTH_UM, Optics, transfer_function
from tbscreen.simulate.render import render, scan_positions
from tbscreen.simulate.smear import Smear, tile_of
from tbscreen.vision.images import read_frame
from tbscreen_export.boxes import read_boxed_set
from tbscreen_export.main import main
from tests.support import json_lines, public_data, refusal

SMALL = Optics(width=640, height=480)


def fine_noise(frame):
    steps = np.diff(frame.astype(float), axis=1)
    return steps[np.abs(steps) < 6].std() / np.sqrt(2)


def test_the_same_seed_gives_the_same_field_and_another_shot_only_fresh_noise():
    first = render(Smear(1, 500), SMALL)
    tile_of.cache_clear()
    assert np.array_equal(render(Smear(1, 500), SMALL).frame, first.frame)
    again = render(Smear(1, 500), SMALL, shot=1)
    assert again.boxes == first.boxes
    assert 1 < (again.frame.astype(float) - first.frame).std() < 2
    assert render(Smear(2, 500), SMALL).boxes != first.boxes


@pytest.mark.parametrize("defocus_um", [0, 8])
def test_overlapping_views_show_the_same_things(defocus_um):
    quiet = replace(SMALL, read_noise=0, counts_per_electron=0, hot_pixels=0, vignetting=0)
    left, right = (render(Smear(3, 1000), quiet, x, 20, defocus_um).frame for x in (-30, 20.25))
    assert left.max() > 30
    assert cv2.absdiff(left[:, 201:], right[:, :-201]).max() <= 1


def test_a_perfect_objective_gives_airys_pattern():
    perfect = Optics(um_per_px=0.1, softness_um=0, haze=0)
    perfect = replace(perfect, spherical_waves=0, astigmatism_waves=0, coma_waves=0)
    spot = cv2.idft(transfer_function(perfect, 0.0, 256), flags=cv2.DFT_REAL_OUTPUT)
    v = 2 * np.pi * perfect.numerical_aperture / WAVELENGTH_UM * 0.1 * np.arange(1, 20)
    assert spot[0, 1:20] / spot[0, 0] == pytest.approx((2 * j1(v) / v) ** 2, abs=0.005)


def test_every_box_holds_something_bright():
    field = render(Smear(4, 2000, debris=0), replace(SMALL, hot_pixels=0, exposure=3))
    assert len(field.boxes) > 10
    dark = render(Smear(4, 0, debris=0), replace(SMALL, hot_pixels=0, exposure=3)).frame
    added = cv2.blur(field.frame.astype(float) - dark, (3, 3))
    assert all(added[y0:y1, x0:x1].max() > 5 for x0, y0, x1, y1 in field.boxes)


def test_bacilli_keep_their_mean_rate_and_cluster():
    smear = Smear(5, 80, debris=0, cells=0)
    tiles = (tile_of(smear, column, row) for column in range(-15, 15) for row in range(-9, 9))
    counts = np.array([sum(len(group.spots) for group in tile.glowing) for tile in tiles])
    assert counts.mean() == pytest.approx(80 * 0.25, rel=0.2)
    assert counts.var() > 4 * counts.mean()


def test_scan_positions_stay_on_the_smear_and_never_overlap():
    places = np.array(list(islice(scan_positions(Smear(1), Optics()), 300)))
    assert Smear(1).covers(*places.T).all()
    assert len(np.unique(np.rint(places / Optics().field_um), axis=0)) == 300


def test_a_colour_12_bit_camera_stays_within_its_range():
    frame = render(Smear(6, 3000), replace(SMALL, bits=12, tint=(0.1, 1, 0.5), exposure=5)).frame
    blue, green, red = frame.mean(axis=(0, 1))
    assert (frame.dtype, frame.max()) == (np.uint16, 4095)
    assert blue < red < green


def test_level_and_noise_match_a_real_field():
    real = read_frame(public_data("smear-auramine/negative-slide/field-1.tif"))
    simulated = render(Smear(7), Optics()).frame
    assert simulated.shape == real.shape
    assert np.median(simulated) == pytest.approx(np.median(real), rel=0.25)
    assert fine_noise(simulated) == pytest.approx(fine_noise(real), rel=0.15)


def test_the_command_writes_a_slide_that_training_can_read(tmp_path):
    options = ("--fields", 3, "--bacilli-per-mm2", 3, "--seed", 1)
    (line,) = json_lines(main, "simulate", tmp_path / "slide", *options)
    marked = read_boxed_set(tmp_path / "slide")
    assert (len(marked.fields), marked.unmarked) == (3, [])
    assert sum(len(field.boxes) for field in marked.fields) == line["bacilli"]
    assert read_frame(marked.fields[0].path).shape == (1944, 2592)
    assert tomllib.loads((tmp_path / "slide" / "microscope.toml").read_text()) == {
        "um_per_px": 0.25
    }


def test_the_command_never_writes_among_other_files(tmp_path):
    (tmp_path / "field-0001.png").write_text("a real field")
    assert "already in use" in refusal(main, "simulate", tmp_path, "--fields", 1)
    assert (tmp_path / "field-0001.png").read_text() == "a real field"
