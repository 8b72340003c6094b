"""Leaving out the films that the station would refuse, and dividing patients into folds."""

import hashlib
import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from tbscreen.core.errors import BadInput
from tbscreen.xray.framing import Grey, square
from tbscreen.xray.gate import Gate, check_age
from tbscreen.xray.intake import open_film
from tbscreen.xray.refusal import FilmRefused
from tbscreen_export.xray.catalogue import Entry
from tbscreen_export.xray.films import FINDINGS, FilmSet

log = logging.getLogger(__name__)
Opened = list[tuple[Entry, Grey]]


@dataclass(frozen=True, slots=True)
class Exclusion:
    entry: Entry
    reason: str


def open_all(entries: Sequence[Entry]) -> tuple[Opened, list[Exclusion]]:
    """Of films with the same pixels the first stays, so that none lands in two folds."""
    opened, excluded, seen = [], [], set()
    for number, entry in enumerate(entries):
        if number % 1000 == 0:
            log.info("Reading film %d of %d", number + 1, len(entries))
        try:
            film = open_film(entry.path)
            check_age(film.age_years, entry.age_years)
        except FilmRefused as refusal:
            excluded.append(Exclusion(entry, refusal.reason))
            continue
        picture = square(film.picture)
        if (digest := hashlib.sha256(picture.tobytes()).digest()) in seen:
            excluded.append(Exclusion(entry, "duplicate"))
        else:
            seen.add(digest)
            opened.append((entry, picture))
    return opened, excluded


def curate(opened: Opened, gate: Gate, folds: int) -> tuple[FilmSet, list[Exclusion]]:
    entries, pictures, lungs, excluded = [], [], [], []
    for entry, picture in opened:
        try:
            lungs.append(gate.lungs_in(picture))
        except FilmRefused as refusal:
            excluded.append(Exclusion(entry, refusal.reason))
        else:
            entries.append(entry)
            pictures.append(picture)
    assigned = assign_folds(entries, folds)
    films = FilmSet(
        torch.from_numpy(np.stack(pictures))[:, None],
        torch.from_numpy(np.stack(lungs)),
        torch.tensor([math.nan if entry.tb is None else float(entry.tb) for entry in entries]),
        torch.tensor([_findings(entry) for entry in entries]),
        torch.tensor(assigned),
    )
    return films, excluded


def assign_folds(entries: Sequence[Entry], folds: int) -> list[int]:
    """Deal patients out in a fixed random order, so that every fold has as many of each kind."""
    labels: dict[str, set[bool | None]] = defaultdict(set)
    for entry in entries:
        labels[entry.patient].add(entry.tb)
    fold_of = {}
    generator = np.random.default_rng(0)
    for kind, name in ((True, "with tuberculosis"), (False, "without it"), (None, "")):
        patients = [
            patient for patient, known in labels.items() if kind in known and patient not in fold_of
        ]
        if kind is not None and len(patients) < 2 * folds:
            raise BadInput(
                f"Only {len(patients)} patients {name} have a usable film. Training needs "
                f"{2 * folds}: add films."
            )
        for place, number in enumerate(generator.permutation(len(patients))):
            fold_of[patients[number]] = place % folds
    return [fold_of[entry.patient] for entry in entries]


def _findings(entry: Entry) -> list[float]:
    # A finding that is not on the list must not pass for a clear film.
    if entry.findings is None or (entry.findings and entry.findings.isdisjoint(FINDINGS)):
        return [math.nan] * len(FINDINGS)
    return [float(name in entry.findings) for name in FINDINGS]
