import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from safetensors.torch import save_file

from tbscreen.bundle.trust import read_bundle
from tbscreen.core.errors import BadInput
from tbscreen.xray import gate
from tbscreen.xray.framing import network_view, standardised
from tbscreen.xray.lite import LiteModel
from tbscreen.xray.reader import XrayReader
from tbscreen_export.main import main
from tbscreen_export.xray import drawing, loop, networks, pipeline, recipes
from tbscreen_export.xray.catalogue import Entry
from tbscreen_export.xray.curation import assign_folds
from tbscreen_export.xray.tflite import int8_model
from tbscreen_export.xray.thorax import find_lungs
from tests.support import json_lines, public_data, refusal, run
from tests.xray.films import drawn_chest, encoded

SCHEDULE = recipes.Schedule("tiny", 1, 1e-3, batch=4)


class TinyResNet(networks.ResNet):
    def __init__(self):
        super().__init__((1,))
        self.conv1.stride = (8, 8)


@pytest.fixture
def weights(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setitem(networks.BACKBONES, "tiny", networks.Backbone("tiny", TinyResNet))
    (tmp_path / "tiny").mkdir()
    save_file(TinyResNet().state_dict(), tmp_path / "tiny" / "model.safetensors")
    return tmp_path


@pytest.mark.parametrize("bottleneck", [False, True])
def test_the_int8_model_gives_its_sources_maps(bottleneck, monkeypatch):
    torch.manual_seed(0)
    backbone = networks.Backbone("", lambda: networks.ResNet((1, 2), bottleneck))
    monkeypatch.setitem(networks.BACKBONES, "small", backbone)
    network, views = networks.Mapper("small", 3), torch.randn(8, 1, 64, 64)
    network(views)  # moves the batch norms off their defaults
    model = LiteModel(int8_model(network, 2, views))
    expected = network(views)[0, :2].permute(1, 2, 0).detach().numpy()
    assert abs(model(views[0, 0].numpy()) - expected).max() < 0.04 * np.ptp(expected)


def test_training_and_the_station_frame_a_film_alike():
    picture, box = drawn_chest(), (-0.05, 0.1, 0.9, 1.1)
    canvas = drawing.Canvas(1, 224, torch.device("cpu"))
    places = drawing.within(torch.tensor([box]), canvas.x, canvas.y)
    trained_on = standardised(drawing.sample(torch.tensor(picture)[None, None] / 255, *places))
    assert abs(trained_on[0, 0].numpy() - network_view(picture, box)).max() < 1e-3


def test_the_lungs_box_follows_the_lungs():
    pictures = np.stack([np.roll(drawn_chest(), shift, axis=1) for shift in (0, 13, -13)])
    boxes = find_lungs(torch.tensor(pictures)[:, None])
    assert ((boxes[:, 0] + boxes[:, 2]) / 2).tolist() == pytest.approx([0.5, 0.55, 0.45], abs=0.015)


def test_a_patient_stays_in_one_fold_and_every_fold_has_both_kinds():
    entries = [Entry(Path(), f"{n // 2}", (True, False, None)[n // 2 % 3]) for n in range(60)]
    folds = assign_folds(entries, 5)
    assert folds[::2] == folds[1::2]
    assert len({(fold, entry.tb) for fold, entry in zip(folds, entries, strict=True)}) == 15
    with pytest.raises(BadInput, match="Only 10 patients with tuberculosis"):
        assign_folds(entries, 6)


def test_an_interrupted_run_ends_with_the_same_weights(weights, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)

    def attempt(folder, stop_at=None):
        loop.seed_with("start")
        network, steps = networks.Mapper("tiny", 1), itertools.count()

        def loss(views):
            if next(steps) == stop_at:
                raise KeyboardInterrupt
            return (network(views) - 1).square().mean()

        lesson = loop.Lesson(lambda: ([torch.randn(4, 1, 32, 32)] for _ in itertools.count()), loss)
        folder.mkdir(exist_ok=True)
        loop.fit("net", network, lesson, 8, replace(SCHEDULE, epochs=3), loop.Workshop(folder))
        return (folder / "net.safetensors").read_bytes(), next(steps)

    unbroken, _ = attempt(weights / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        attempt(weights / "broken", stop_at=5)
    assert attempt(weights / "broken") == (unbroken, 2)


@pytest.mark.parametrize("as_published", [False, True])
def test_a_users_folders_become_a_bundle_that_the_station_runs(weights, monkeypatch, as_published):
    for seed in range(13):
        path = weights / ("films/normal", "films/tb", "pool")[seed % 3] / f"{seed}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded(drawn_chest(seed % 12, shadow=seed % 3 == 1)))
    recipe = recipes.Recipe(SCHEDULE, SCHEDULE, 2, as_published, 1, replace(SCHEDULE, batch=16))
    monkeypatch.setitem(recipes.RECIPES, "best", recipe)
    monkeypatch.setattr(pipeline, "MIN_FRONTAL", 0)
    out = weights / "site.zip"
    command = [
        "xray",
        "train",
        weights / "films",
        "--pool",
        weights / "pool",
        "--out",
        out,
        "--weights",
        weights,
    ]
    command += [] if as_published else ["--new-gate"]
    monkeypatch.setattr(gate, "check_detail", lambda *_: None)  # this gate cannot find lungs
    (weights / "site.work").mkdir()
    (weights / "site.work" / "order.sha256").write_text("of a run that never began")
    monkeypatch.setattr(pipeline, "CHANCE_AUC", 1)
    assert "could be chance" in run(main, *command).stderr
    assert not out.exists()
    monkeypatch.setattr(pipeline, "CHANCE_AUC", -1)
    (first,) = json_lines(main, *command)
    bundle = read_bundle(out)
    assert XrayReader(bundle).read(weights / "pool" / "2.png").usable
    assert (
        "4 with tuberculosis, 4 without, and a pool of 4" in bundle.file("MODEL_CARD.md").decode()
    )
    assert (weights / "site.work" / "excluded.txt").read_text().startswith("duplicate")

    (weights / "tiny" / "model.safetensors").unlink()  # so nothing can be trained again
    assert json_lines(main, *command) == [first]
    assert "other films or settings" in refusal(main, *command, "--epochs", 2)


@pytest.mark.system
@pytest.mark.parametrize("preset", ["paper", "best"])
def test_a_preset_runs_from_published_weights(tmp_path, preset):
    films = public_data("xray/shenzhen")
    ill, well = (sorted(films.glob(f"*_{label}.png")) for label in (1, 0))
    rows = [f"{path},{path.stem[-1]}\n" for path in ill[:10] + well[:10]]
    (tmp_path / "labels.csv").write_text("file,tb\n" + "".join(rows))
    (tmp_path / "pool.csv").write_text("file\n" + "".join(f"{path.name}\n" for path in ill[10:20]))
    recipe = recipes.RECIPES[preset]
    small = {name: replace(getattr(recipe, name), batch=8) for name in ("first", "second")}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "CHANCE_AUC", -1)
        patch.setitem(recipes.RECIPES, preset, replace(recipe, folds=2, **small))
        json_lines(
            main,
            "xray",
            "train",
            tmp_path / "labels.csv",
            "--pool",
            films,
            "--pool-table",
            tmp_path / "pool.csv",
            "--preset",
            preset,
            "--epochs",
            1,
            "--out",
            tmp_path / "out.zip",
        )
    assert XrayReader(read_bundle(tmp_path / "out.zip")).read(ill[30]).usable
