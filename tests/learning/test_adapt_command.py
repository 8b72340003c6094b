from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tbscreen.bundle.manifest import MODEL_CARD
from tbscreen.bundle.trust import open_bundle
from tbscreen.core.errors import BadInput
from tbscreen.simulate.folder import write_slide
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.vision.crops import encode_crop
from tbscreen.vision.detector import Detection, FieldAnalysis
from tbscreen.vision.loading import detector_for
from tbscreen_export.box_metrics import rank_detections
from tbscreen_export.evaluation.per_bacillus import scored
from tbscreen_export.learning import adaptation
from tbscreen_export.learning.adaptation import (
    NotBetter,
    Performance,
    Reading,
    equally_sensitive_score,
    require_no_worse,
)
from tbscreen_export.learning.purity import trust_in
from tbscreen_export.learning.reviewed import read_reviewed
from tbscreen_export.main import main
from tbscreen_export.signing import open_own_bundle
from tbscreen_export.slide_folders import Slide
from tests.learning.drawn import UM_PER_PX, write_zn_slide, zn_field
from tests.support import json_lines, refusal

OPTICS = Optics(width=800, height=600, um_per_px=0.33, numerical_aperture=0.5, background=30)
DIRTY = Smear(0, debris=2, splinters_per_mm2=700)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for seed in range(6):
        smear = replace(DIRTY, seed=seed, bacilli_per_mm2=900 * (seed % 2))
        sum(write_slide(folder / ("neg", "pos")[seed % 2] / str(seed), smear, OPTICS, 3))
    return folder


@pytest.fixture(autouse=True)
def _few_simulated_fields(monkeypatch):
    monkeypatch.setattr(adaptation, "_SIMULATED_FIELDS", 2)


def adapting(folder, out, positive="pos", negative="neg"):
    return "adapt", "--positive", folder / positive, "--negative", folder / negative, "--out", out


def write_reviewed(folder, frame, boxes, um_per_px, stain):
    folder.mkdir()
    for number, box in enumerate(boxes):
        (folder / f"{number}.jpg").write_bytes(encode_crop(frame, box, um_per_px, stain))
    rows = "".join(f"{number}.jpg,Bacillus\n" for number in range(len(boxes)))
    (folder / "labels.csv").write_text(f"file,label\n{rows}")
    return folder


def test_adapting_halves_the_false_alarms_of_unseen_slides_and_keeps_their_bacilli(site, tmp_path):
    field = render(Smear(20, 400), OPTICS)
    reviewed = write_reviewed(tmp_path / "crops", field.frame, field.boxes[:5], 0.33, "auramine")
    (line,) = json_lines(main, *adapting(site, tmp_path / "site.zip"), "--reviewed", reviewed)
    assert line["new"]["bacilli_per_mm2"] >= line["old"]["bacilli_per_mm2"] - 1e-6
    bundles = open_bundle("auramine"), open_own_bundle(tmp_path / "site.zip")
    assert (bundles[1].smear.calibration.origin, bundles[1].smear.um_per_px) == ("site", 0.33)
    assert "5 reviewed crops" in bundles[1].file(MODEL_CARD).decode()

    def counts(smear):
        frames = [render(replace(smear, seed=seed), OPTICS).frame for seed in range(30, 36)]
        detectors = [detector_for(bundle, 0.33) for bundle in bundles]
        return [sum(len(each.analyse(frame).detections) for frame in frames) for each in detectors]

    old_alarms, new_alarms = counts(DIRTY)
    assert old_alarms >= max(10, 2 * new_alarms)
    old_found, new_found = counts(Smear(0, 900))
    assert new_found > 0.85 * old_found


def test_a_learner_that_gets_it_wrong_writes_nothing(site, tmp_path, monkeypatch):
    def misled(self, frame, um_per_px, seen, group):
        self.add_boxed(frame, um_per_px, [detection.box for detection in seen.detections], group)

    def blind(self, frame, um_per_px, seen, min_score, group):
        self.add_boxed(frame, um_per_px, [], group)

    monkeypatch.setattr(adaptation.CascadeLearner, "add_negative", misled)
    monkeypatch.setattr(adaptation.CascadeLearner, "add_positive", blind)
    (tmp_path / "site.zip").write_bytes(b"the bundle in use")
    assert "no bundle was written" in refusal(main, *adapting(site, tmp_path / "site.zip"))
    assert (tmp_path / "site.zip").read_bytes() == b"the bundle in use"


@pytest.mark.parametrize(
    "worse",
    [{"false_alarms": 11}, {"positives_called_negative": 1}, {"negatives_called_positive": 2}],
)
def test_each_way_of_being_worse_is_refused(worse):
    old = Performance(0.5, 10, 1.0, 50.0, 0, 5, 1)
    require_no_worse(old, old)
    with pytest.raises(NotBetter):
        require_no_worse(old, replace(old, **worse))


@pytest.mark.parametrize(
    ("positive", "negative", "cause"),
    [
        ("neg", "pos", "Check the labels"),
        ("pos/1", "neg", "needs 3 positive and 3 negative slides, and has 1 and 3"),
        ("pos", "pos", "both positive and negative"),
    ],
)
def test_slides_that_cannot_teach_are_refused(site, tmp_path, positive, negative, cause):
    assert cause in refusal(main, *adapting(site, tmp_path / "site.zip", positive, negative))


def test_a_crop_with_two_labels_is_refused(tmp_path):
    folder = write_reviewed(tmp_path / "crops", *zn_field(0, rods=1), UM_PER_PX, "zn")
    assert [label for _, label in read_reviewed(folder)] == [True]
    (folder / "labels.csv").write_text("file,label\n0.jpg,bacillus\n0.jpg,other\n")
    with pytest.raises(BadInput, match="both labels"):
        read_reviewed(folder)


def readings(positive, negative):
    """One field of each kind of slide, from its detections' scores."""
    return [
        Reading(
            Slide(Path(), is_positive, [], 0.25),
            [FieldAnalysis(None, 1, 1.0, tuple(Detection((0, 0, 1, 1), s) for s in scores))],
        )
        for is_positive, scores in ((True, positive), (False, negative))
    ]


def test_debris_is_not_taken_back_to_match_a_count_that_chance_had_raised():
    bacilli, debris = np.linspace(0.9, 0.6, 200), np.linspace(0.3, 0.1, 100)
    new = readings([*bacilli, *debris[1:] + 1e-4, *[0.05] * 5], debris)
    assert 0.3 < equally_sensitive_score(new, Performance(0.5, 100, 100.0, 204.0, 0, 0, 0)) < 0.6


@pytest.mark.parametrize(("false_alarms", "bacilli"), [(0, 201.0), (1000, 215.0)])
def test_a_shortfall_that_chance_cannot_explain_or_of_over_a_twentieth_is_refused(
    false_alarms, bacilli
):
    old = Performance(0.5, false_alarms, false_alarms, bacilli, 0, 0, 0)
    with pytest.raises(NotBetter, match="as many bacilli"):
        equally_sensitive_score(readings(np.linspace(0.9, 0.6, 200), []), old)


def test_only_what_negative_slides_lack_is_trusted():
    rng = np.random.default_rng(0)
    debris, alarms, bacilli = rng.normal(size=(3, 200, 4)).astype(np.float32)
    trust = trust_in(np.vstack([debris, bacilli + 4]), alarms, 1, 1)
    assert (trust[:200].mean() < 0.15, trust[200:].mean() > 0.95) == (True, True)


@pytest.mark.system
def test_adapting_the_zn_network_halves_its_false_alarms_and_keeps_its_bacilli(tmp_path):
    pytest.importorskip("torch")
    for seed in range(6):
        folder = tmp_path / ("neg", "pos")[seed % 2] / str(seed)
        write_zn_slide(folder, seed, 4, rods=10 * (seed % 2), specks=8)
    reviewed = write_reviewed(tmp_path / "crops", *zn_field(9), UM_PER_PX, "zn")
    arguments = "--bundle", "zn", "--reviewed", reviewed
    (line,) = json_lines(main, *adapting(tmp_path, tmp_path / "site.zip"), *arguments)
    assert line["old"]["false_alarms"] >= max(10, 2 * line["new"]["false_alarms"])

    def found_and_false(bundle):
        detector = detector_for(bundle, UM_PER_PX)
        unseen = (zn_field([70, number], rods=12, specks=8) for number in range(20))
        fields = [scored(detector.analyse(frame), boxes) for frame, boxes in unseen]
        ranking = rank_detections(fields, "centre")
        return ranking.found(), ranking.false_alarms()

    old, new = map(found_and_false, (open_bundle("zn"), open_own_bundle(tmp_path / "site.zip")))
    print(f"Held out: {line}. Found and false on other fields: {old}, then {new}.")
    assert (new[0] >= 0.95 * old[0], 2 * new[1] <= old[1]) == (True, True)
