import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbscreen.bundle.manifest import MODEL_CARD
from tbscreen.simulate.folder import write_slide
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.vision.loading import detector_for
from tbscreen_export.box_metrics import Ranking, rank_detections
from tbscreen_export.evaluation.per_bacillus import scored
from tbscreen_export.learning.training import choose_min_score, hold_out
from tbscreen_export.main import main
from tbscreen_export.signing import open_own_bundle
from tests.learning.drawn import write_zn_slide, zn_field
from tests.support import json_lines, refusal

OPTICS = Optics(width=640, height=480, um_per_px=0.3)


@pytest.fixture(scope="module")
def auramine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("auramine")
    for seed in range(3):
        sum(write_slide(folder / "boxed" / str(seed), Smear(seed, 1500, debris=6), OPTICS, 2))
    for seed in range(10, 13):
        sum(write_slide(folder / "negative" / str(seed), Smear(seed, debris=6), OPTICS, 2))
    return folder


@pytest.fixture
def zn(tmp_path):
    for seed in range(2):
        write_zn_slide(tmp_path / "boxed" / str(seed), seed, 2, size=(200, 160))
    return tmp_path / "boxed"


def precision_on(bundle, frame, boxes):
    analysis = detector_for(bundle).analyse(frame, 0.01)
    return rank_detections([scored(analysis, boxes)], "centre").average_precision()


def test_a_cascade_trained_on_boxes_and_negatives_finds_unseen_bacilli(auramine, tmp_path):
    out = tmp_path / "site.zip"
    (line,) = json_lines(
        main, "train", auramine / "boxed", "--stain", "auramine", "--out", out,
        "--negative", auramine / "negative", "--about", "Slides of the district laboratory.",
    )  # fmt: skip
    bundle = open_own_bundle(out)
    assert (bundle.sha256, bundle.manifest.kind) == (line["bundle_sha256"], "cascade")
    assert (bundle.smear.um_per_px, bundle.smear.calibration.origin) == (0.3, "site")
    assert bundle.smear.frame_px == (640, 480)
    assert len(line["held_out"]) == 2
    card = bundle.file(MODEL_CARD).decode()
    assert "district laboratory" in card
    assert "on held-out negative slides" in card
    unseen = render(Smear(99, 1500, debris=6), OPTICS)
    assert precision_on(bundle, unseen.frame, unseen.boxes) > 0.6


def test_a_network_learns_auramine_from_random_weights(auramine, tmp_path):
    pytest.importorskip("torch")
    arguments = "--stain", "auramine", "--kind", "network", "--steps", 100, "--batch", 2
    json_lines(main, "train", auramine / "boxed", *arguments, "--out", tmp_path / "net.zip")
    unseen = render(Smear(99, 1500, debris=6), OPTICS)
    assert precision_on(open_own_bundle(tmp_path / "net.zip"), unseen.frame, unseen.boxes) > 0.4


def test_a_zn_network_is_fine_tuned_and_the_same_command_gives_the_same_bundle(zn, tmp_path):
    pytest.importorskip("torch")
    out = tmp_path / "site.zip"
    arguments = "train", zn, "--stain", "zn", "--start-from", "zn", "--steps", 2, "--batch", 2
    first, again = (json_lines(main, *arguments, "--out", out)[0] for _ in range(2))
    assert first == again
    assert not (tmp_path / "site.zip.checkpoints").exists()
    bundle = open_own_bundle(out)
    assert "no negative slide was held out" in bundle.file(MODEL_CARD).decode()
    assert precision_on(bundle, *zn_field(50)) > 0.8


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--stain", "zn", "--kind", "cascade"), "only fluorescence"),
        (("--stain", "auramine", "--steps", 5), "--steps is not for a cascade"),
        (("--stain", "auramine", "--um-per-px", 25), "stage micrometer"),
    ],
)
def test_options_that_cannot_work_are_refused(zn, tmp_path, arguments, cause):
    assert cause in refusal(main, "train", zn, *arguments, "--out", tmp_path / "site.zip")


def test_one_slide_is_enough_and_the_card_owns_up_to_it(tmp_path):
    sum(write_slide(tmp_path / "slide", Smear(1, 1500, debris=6), OPTICS, 6))
    out = tmp_path / "site.zip"
    (line,) = json_lines(main, "train", tmp_path / "slide", "--stain", "auramine", "--out", out)
    assert (line["by_slide"], line["ap_centre"] > 0.6) == (False, True)
    assert "not by slide" in open_own_bundle(out).file(MODEL_CARD).decode()


def test_boxes_drawn_on_a_larger_copy_are_refused(zn, tmp_path):
    cv2.imwrite(str(zn / "0" / "0.png"), np.zeros((40, 40), np.uint8))
    line = refusal(main, "train", zn, "--stain", "auramine", "--out", tmp_path / "site.zip")
    assert "0.png has a box outside" in line
    assert not (tmp_path / "site.zip").exists()


@given(
    st.dictionaries(st.text("ab", min_size=1), st.integers(1, 500), min_size=2), st.integers(0, 9)
)
def test_some_slides_are_held_out_and_some_are_not(sizes, seed):
    assert set() < set(hold_out(sizes, seed)) < set(sizes)


def test_false_alarms_on_negative_slides_raise_the_threshold_but_not_without_limit():
    marked = Ranking(np.linspace(1, 0.1, 10), np.ones(10, bool), 10, 1)

    def chosen(*alarms):
        return choose_min_score(
            marked, Ranking(np.array(alarms), np.zeros(len(alarms), bool), 0, 1)
        )

    assert chosen() == pytest.approx(0.1)
    assert 0.25 < chosen(0.25) < 0.26
    assert chosen(0.99) == pytest.approx(0.4)
