from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
from sklearn.metrics import roc_auc_score

from tbscreen.bundle.manifest import MODEL_CARD
from tbscreen.bundle.models import OnnxModel
from tbscreen.bundle.trust import open_bundle, read_bundle
from tbscreen.core.errors import BadInput
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.vision.cascade import FEATURE_MODEL, PIXEL_MODEL, RIDGE_MODEL
from tbscreen.vision.crops import CROP_UM_PER_PX, encode_crop
from tbscreen.vision.loading import detector_for
from tbscreen_export.cascade.examples import describe, from_boxed_field, from_crop, joined
from tbscreen_export.cascade.fitting import fit_cascade
from tbscreen_export.cascade.synthetic import simulated_examples
from tbscreen_export.main import main
from tbscreen_export.signing import sign_in_memory
from tests.support import run


@pytest.fixture(scope="module")
def examples():
    return joined(simulated_examples(6))


@pytest.fixture(scope="module")
def trained(examples):
    return fit_cascade(examples)


def test_a_freshly_trained_cascade_loads_and_finds_bacilli(examples, trained):
    assert roc_auc_score(examples.is_bacillus, trained.held_out_scores) > 0.95
    manifest = open_bundle("auramine").manifest
    manifest = type(manifest)(
        name="fresh", kind="cascade", smear=manifest.smear, model=trained.model
    )
    detector = detector_for(sign_in_memory(manifest, {**trained.files, MODEL_CARD: b""}))
    view = render(Smear(1, 1000), Optics(1296, 972))
    assert len(detector.analyse(view.frame).detections) == pytest.approx(len(view.boxes), rel=0.3)


def test_the_same_examples_give_the_same_files(examples):
    few = examples[np.arange(0, len(examples), 8)]
    assert fit_cascade(few).files == fit_cascade(few).files


def test_each_svm_is_exported_as_matrix_products(trained):
    for name in (FEATURE_MODEL, PIXEL_MODEL, RIDGE_MODEL):
        operators = {node.op_type for node in onnx.load_from_string(trained.files[name]).graph.node}
        assert {"Gemm", "Exp"} <= operators
        assert "SVMClassifier" not in operators


def test_validation_needs_several_slides(examples):
    with pytest.raises(BadInput, match="from 3 slides"):
        fit_cascade(replace(examples, groups=np.full(len(examples), "one slide")))


def test_a_stored_crop_scores_like_the_object_in_its_field():
    view = render(Smear(2, 600, clumping=0), Optics(1296, 972))
    svm = OnnxModel(open_bundle("auramine"), PIXEL_MODEL)
    in_field = from_boxed_field(describe(view.frame, 0.25), view.boxes, "")
    stored = (encode_crop(view.frame, box, 0.25, "auramine") for box in view.boxes)
    crops = (cv2.imdecode(np.frombuffer(content, np.uint8), 0) for content in stored)
    again = joined(from_crop(crop, CROP_UM_PER_PX, True, "") for crop in crops)
    assert len(again) > 0.85 * len(view.boxes)
    usual = np.median(svm(in_field.pixels[in_field.is_bacillus]))
    assert np.median(svm(again.pixels)) == pytest.approx(usual, abs=0.4)


def test_the_built_in_bundle_says_that_it_learnt_from_simulation():
    bundle = open_bundle("auramine")
    assert b"simulation only" in bundle.file(MODEL_CARD)
    assert bundle.smear.calibration.origin == "built-in"


@pytest.mark.system
def test_the_built_in_bundle_can_be_built_again(tmp_path):
    result = run(main, "build-auramine", tmp_path / "again.zip", "--effort", 0.15)
    assert result.exit_code == 0, result.output
    detector = detector_for(read_bundle(tmp_path / "again.zip"))
    view = render(Smear(1, 300), Optics())
    assert len(detector.analyse(view.frame).detections) == pytest.approx(len(view.boxes), rel=0.3)
