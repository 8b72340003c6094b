"""From lists of films to a signed bundle."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray

from tbscreen.bundle.archive import Bundle
from tbscreen.bundle.manifest import MODEL_CARD, Manifest
from tbscreen.bundle.trust import open_bundle
from tbscreen.core.durable import write_durably
from tbscreen.core.errors import BadInput
from tbscreen.xray.gate import Gate
from tbscreen.xray.lite import LiteModel
from tbscreen.xray.reader import GATE_FILE, TRIAGE_FILE, XraySettings, scores_for
from tbscreen_export.signing import write_bundle
from tbscreen_export.xray.card import Findings, model_card
from tbscreen_export.xray.catalogue import Entry
from tbscreen_export.xray.curation import Opened, curate, open_all
from tbscreen_export.xray.films import FilmSet
from tbscreen_export.xray.folds import (
    KINDS_OF_SCORE,
    final_network,
    held_out_logits,
    second_network,
)
from tbscreen_export.xray.gate_training import train_gate
from tbscreen_export.xray.loop import Workshop
from tbscreen_export.xray.packing import gate_files, int8_logits, triage_files
from tbscreen_export.xray.recipes import Recipe
from tbscreen_export.xray.statistics import Truth, auc_with_interval, threshold_for_sensitivity

log = logging.getLogger(__name__)
MIN_FRONTAL = 0.8  # good films are rarely under 0.95, so doubt counts against a picture
CHANCE_AUC = 0.5


@dataclass(frozen=True, slots=True)
class Order:
    """What to train, and from what."""

    entries: Sequence[Entry]
    recipe: Recipe
    sensitivity: float  # that the threshold must reach on held-out films
    new_gate: bool = False
    notes: str = ""  # for the model card


def train(order: Order, workshop: Workshop, out: Path) -> Bundle:
    """Run again with the same order and workshop to carry on after an interruption."""
    recipe = order.recipe
    _claim(workshop.folder, order)
    opened, excluded = open_all(order.entries)
    if not opened:
        raise BadInput("None of the films can be used. Try them with: tbscreen xray")
    files = _gate(opened, order, workshop)
    films, refused = curate(opened, Gate(LiteModel(files[GATE_FILE]), MIN_FRONTAL), recipe.folds)
    del opened
    excluded += refused
    listing = "".join(f"{one.reason}: {one.entry.path}\n" for one in excluded)
    list_path = workshop.folder / "excluded.txt"
    write_durably(list_path, listing.encode(errors="replace"))
    log.info("Kept %d films and left out %d, listed in %s", len(films), len(excluded), list_path)
    if recipe.as_published and films.labelled[films.fold != 0].all():
        raise BadInput("The paper's second phase learns from the pool alone. Give --pool.")

    logits = dict(zip(KINDS_OF_SCORE, held_out_logits(films, recipe, workshop).T, strict=True))
    tested = films.labelled.numpy() & ~np.isnan(logits["phase II"])
    scores, diseased = (
        scores_for(logits["phase II, shifted"][tested]),
        films.tb.numpy()[tested] == 1,
    )
    _require_better_than_chance(logits["phase II"][tested], diseased)
    files |= triage_files(final_network(films, recipe, workshop), films, recipe.as_published)
    threshold = int(threshold_for_sensitivity(order.sensitivity, scores, diseased))
    findings = Findings(
        films, excluded, logits, _first_fold_in_int8(films, recipe, workshop), threshold
    )
    files[MODEL_CARD] = model_card(out.stem, recipe, findings, order.notes).encode()
    settings = XraySettings(
        threshold=threshold, min_frontal=MIN_FRONTAL, as_published=recipe.as_published
    )
    return write_bundle(
        out, Manifest(name=out.stem, kind="xray", model=msgspec.to_builtins(settings)), files
    )


def _require_better_than_chance(logits: NDArray[np.float32], diseased: Truth) -> None:
    area = auc_with_interval(logits, diseased)
    if area.low <= CHANCE_AUC:
        raise BadInput(
            f"Nothing was written: on held-out films AUC is {area}, which could be chance. "
            "Add films or epochs, or keep the built-in model and set its threshold."
        )


def _claim(folder: Path, order: Order) -> None:
    """Networks left by another order have seen other folds, which would flatter the figures."""
    films = [
        (
            one.path.name,
            one.path.stat().st_size,
            one.tb,
            one.age_years,
            one.findings and sorted(one.findings),
        )
        for one in order.entries
    ]
    numbers: dict[str, int] = {}
    patients = [numbers.setdefault(one.patient, len(numbers)) for one in order.entries]
    mark = hashlib.sha256(repr((films, patients, order.recipe, order.new_gate)).encode()).digest()
    path = folder / "order.sha256"
    has_networks = any(folder.glob("*.safetensors")) or any(folder.glob("*.checkpoint"))
    if has_networks and not (path.exists() and path.read_bytes() == mark):
        raise BadInput(
            f"{folder} holds a run with other films or settings. Delete it, or give another --work."
        )
    folder.mkdir(parents=True, exist_ok=True)
    write_durably(path, mark)


def _gate(opened: Sequence[Opened], order: Order, workshop: Workshop) -> dict[str, bytes]:
    if not order.new_gate:
        return {
            name: content
            for name, content in open_bundle("xray").files.items()
            if name.startswith(GATE_FILE)
        }
    pictures = torch.from_numpy(np.stack([film.squared for film in opened]))[:, None]
    return gate_files(train_gate(pictures, order.recipe.gate, workshop), pictures)


def _first_fold_in_int8(films: FilmSet, recipe: Recipe, workshop: Workshop) -> NDArray[np.float32]:
    """The shipped network has seen every film, so the cost of int8 is measured on a fold's."""
    network = second_network(0, films, recipe, workshop)
    content = triage_files(network, films[films.fold != 0], recipe.as_published)[TRIAGE_FILE]
    return int8_logits(content, films[films.fold == 0], recipe.as_published)
