from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import onnxruntime  # noqa: E402

from tbscreen.bundle.trust import open_bundle  # noqa: E402
from tbscreen.vision.network import NETWORK_MODEL  # noqa: E402
from tbscreen_export.network.crops import CROP_PX, CropSource  # noqa: E402
from tbscreen_export.network.fit import fit  # noqa: E402
from tbscreen_export.network.loss import detection_loss  # noqa: E402
from tbscreen_export.network.model import Network  # noqa: E402
from tbscreen_export.network.onnx_graph import from_onnx, to_onnx  # noqa: E402
from tbscreen_export.network.recipe import Recipe, TrainingField  # noqa: E402
from tests.learning.drawn import zn_field  # noqa: E402

TINY = Recipe(steps=6, batch=2, widths=(8, 8, 8), depths=(0, 1, 1))


@pytest.fixture(scope="module")
def fields():
    drawn = (zn_field(seed, rods=6, size=(200 + 8 * seed, 160)) for seed in range(2))
    return [TrainingField(frame, np.array(boxes, np.float32), "slide") for frame, boxes in drawn]


def same_weights(one, other):
    pairs = zip(one.state_dict().values(), other.state_dict().values(), strict=True)
    return all(torch.equal(a, b) for a, b in pairs)


@pytest.mark.parametrize("bands", [1, 3])
def test_the_exported_graph_and_the_network_read_back_from_it_agree_with_their_source(bands):
    torch.manual_seed(0)
    network, pixels = Network(bands, (8, 16, 24), (1, 0, 2)), torch.rand(1, bands, 48, 72) * 255
    for _ in range(20):
        network(pixels)  # so that batch normalisation has something to fold
    expected = network.eval()(pixels).detach().numpy()
    content = to_onnx(network)
    (exported,) = onnxruntime.InferenceSession(content).run(None, {"pixels": pixels.numpy()})
    assert expected.std(axis=(2, 3)).min() > 0.01
    assert np.abs(exported - expected).max() < 2e-3
    assert np.abs(from_onnx(content)(pixels).detach().numpy() - exported).max() < 1e-4


def test_the_built_in_network_is_one_that_this_code_writes():
    content = open_bundle("zn").file(NETWORK_MODEL)
    assert to_onnx(from_onnx(content)) == content


def test_boxes_follow_their_rods_through_every_turn_and_zoom():
    frame = np.full((200, 200, 3), 200, np.uint8)
    frame[np.arange(90, 102), np.arange(110, 98, -1), 1] = 60
    field = TrainingField(frame, np.array([[95, 86, 115, 106]], np.float32), "slide")
    recipe = Recipe(batch=32, distortion=0, turned_share=1)
    torch.manual_seed(0)
    batch = CropSource([field], recipe, torch.device("cpu")).batch()
    checked = 0
    for pixels, (box, *_) in zip(batch.pixels, batch.boxes, strict=True):
        if box.min() > 0 and box.max() < CROP_PX:
            y, x = torch.nonzero(pixels[1] < 0.9 * pixels[1].median()).T
            rod = torch.stack([x.min() - 3, y.min() - 3, x.max() + 4, y.max() + 4])
            assert (rod - box).abs().max() < 3
            checked += 1
    assert checked > 10


def test_an_interrupted_run_resumes_to_the_same_weights(fields, tmp_path):
    def stopping(steps):
        yield from steps[:4]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(fields, TINY, tmp_path / "broken", stopping)
    asked = []
    resumed = fit(fields, TINY, tmp_path / "broken", lambda steps: asked.append(steps) or steps)
    assert asked == [range(4, 6)]
    assert same_weights(resumed, fit(fields, TINY, tmp_path / "whole"))


def test_a_checkpoint_of_other_boxes_is_not_taken_up(fields, tmp_path):
    first = fit(fields, TINY, tmp_path)
    moved = [replace(field, boxes=field.boxes + 3) for field in fields]
    assert not same_weights(first, fit(moved, TINY, tmp_path))


def test_a_box_that_is_not_trusted_is_taught_as_background(fields):
    def loss_of_seeing_nothing(trust):
        torch.manual_seed(0)
        doubted = [replace(f, trust=np.full(len(f.boxes), trust, np.float32)) for f in fields]
        batch = CropSource(doubted, TINY, torch.device("cpu")).batch()
        return detection_loss(torch.full((2, 5, 32, 32), -20.0), batch, TINY, None)

    assert loss_of_seeing_nothing(0) < 1e-3 < 1 < loss_of_seeing_nothing(1)


def test_a_teacher_is_heeded_only_where_boxes_are_guessed(fields, tmp_path):
    recipe, teacher = replace(TINY, steps=2), Network(3, TINY.widths, TINY.depths)
    guessed = [replace(field, guessed=True) for field in fields]
    alone = fit(fields, recipe, tmp_path)
    assert same_weights(alone, fit(fields, recipe, tmp_path, teacher=teacher))
    assert not same_weights(alone, fit(guessed, recipe, tmp_path / "guessed", teacher=teacher))
