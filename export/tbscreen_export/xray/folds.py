"""Both phases for each fold, scored on the films held out, and then the network to ship."""

import io
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from tbscreen.core.durable import write_durably
from tbscreen_export.xray.films import FilmSet
from tbscreen_export.xray.loop import Workshop, seed_with
from tbscreen_export.xray.networks import Mapper
from tbscreen_export.xray.phases import logits_for, phase_as_published, phase_one, phase_two
from tbscreen_export.xray.recipes import Recipe

KINDS_OF_SCORE = ("phase I", "phase II", "phase I, shifted", "phase II, shifted")


def held_out_logits(films: FilmSet, recipe: Recipe, workshop: Workshop) -> NDArray[np.float32]:
    """(films, KINDS_OF_SCORE), from networks that never saw the patient. NaN if not held out."""
    logits = np.full((len(films), len(KINDS_OF_SCORE)), np.nan, np.float32)
    for fold in range(1 if recipe.as_published else recipe.folds):
        logits[(films.fold == fold).numpy()] = fold_logits(fold, films, recipe, workshop)
    return logits


def fold_logits(
    fold: int, films: FilmSet, recipe: Recipe, workshop: Workshop
) -> NDArray[np.float32]:
    path = workshop.folder / f"fold{fold}-logits.npy"
    if not path.exists():
        first = first_network(fold, films, recipe, workshop)
        second = second_network(fold, films, recipe, workshop)
        columns = []
        for shifted in (False, True):
            for network in (first, second):
                seed_with(path.stem)
                columns.append(
                    logits_for(
                        network,
                        films[films.fold == fold],
                        as_published=recipe.as_published,
                        shifted=shifted,
                    )
                )
        content = io.BytesIO()
        np.save(content, torch.stack(columns, dim=1).numpy())
        write_durably(path, content.getvalue())
    logits: NDArray[np.float32] = np.load(path)
    return logits


def first_network(fold: int, films: FilmSet, recipe: Recipe, workshop: Workshop) -> Mapper:
    name, training = f"fold{fold}-phase1", films[films.fold != fold]
    if not recipe.as_published:
        return phase_one(name, training, recipe.first, workshop)
    validation = films[(films.fold == fold) & films.labelled]
    return phase_as_published(name, training[training.labelled], validation, recipe.first, workshop)


def second_network(fold: int, films: FilmSet, recipe: Recipe, workshop: Workshop) -> Mapper:
    name, training = f"fold{fold}-phase2", films[films.fold != fold]
    if done := workshop.finished(name, recipe.second.backbone):
        return done
    first = first_network(fold, films, recipe, workshop)
    if not recipe.as_published:
        return phase_two(name, training, [first], recipe.second, workshop)
    pool = training[~training.labelled]
    pool = replace(pool, tb=(logits_for(first, pool, as_published=True) > 0).float())
    validation = films[(films.fold == fold) & films.labelled]
    return phase_as_published(name, pool, validation, recipe.second, workshop)


def final_network(films: FilmSet, recipe: Recipe, workshop: Workshop) -> Mapper:
    if recipe.as_published:
        return second_network(0, films, recipe, workshop)
    if done := workshop.finished("final", recipe.second.backbone):
        return done
    teachers = [first_network(fold, films, recipe, workshop) for fold in range(recipe.folds)]
    schedule = replace(recipe.second, epochs=recipe.final_epochs)
    return phase_two("final", films, teachers, schedule, workshop)
