"""Leaving out the films that the station would refuse, and dividing patients into folds."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from tbscreen.cli.output import with_progress
from tbscreen.core.errors import BadInput
from tbscreen.xray.framing import Grey, square
from tbscreen.xray.gate import Gate, check_age
from tbscreen.xray.intake import open_films
from tbscreen.xray.refusal import FilmRefusal, FilmRefused
from tbscreen_export.xray.catalogue import Entry
from tbscreen_export.xray.films import FINDINGS, FilmSet


class Opened(NamedTuple):
    entry: Entry
    squared: Grey
    shape: tuple[int, ...]  # before it was squared


@dataclass(frozen=True, slots=True)
class Exclusion:
    entry: Entry
    reason: str


def open_all(entries: Sequence[Entry]) -> tuple[list[Opened], list[Exclusion]]:
    """Of films with the same pixels the first stays, so that none lands in two folds."""
    opened, excluded, seen = [], [], set()
    films = open_films(entry.path for entry in entries)
    for entry, film in zip(with_progress(entries, "Reading films"), films, strict=True):
        try:
            if isinstance(film, FilmRefusal):
                raise FilmRefused(film)
            check_age(film.age_years, entry.age_years)
        except FilmRefused as refusal:
            excluded.append(Exclusion(entry, refusal.reason))
            continue
        picture = square(film.picture)
        if (digest := hashlib.sha256(picture.tobytes()).digest()) in seen:
            excluded.append(Exclusion(entry, "duplicate"))
        else:
            seen.add(digest)
            opened.append(Opened(entry, picture, film.picture.shape))
    return opened, excluded


def curate(opened: Sequence[Opened], gate: Gate, folds: int) -> tuple[FilmSet, list[Exclusion]]:
    entries, pictures, lungs, excluded = [], [], [], []
    for entry, picture, shape in with_progress(opened, "Checking films"):
        try:
            lungs.append(gate.lungs_in(picture, shape))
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
