"""The model card: what a trained X-ray bundle learned from, how it did, and its limits."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tbscreen.xray.reader import scores_for
from tbscreen_export.xray.curation import Exclusion
from tbscreen_export.xray.films import FilmSet
from tbscreen_export.xray.recipes import Recipe
from tbscreen_export.xray.statistics import Scores, auc, auc_with_interval, delong_p, rates_at

_LIMITS = """\
- It is for triage of upright frontal chest films of people aged 15 and over. It does not diagnose,
  and a low score does not rule out tuberculosis. It is not a certified medical device.
- The score is a rank, not a probability. Pneumonia, cancer, effusion and old scars score high too.
- Scores shift between X-ray machines and populations. Set each site's threshold on its own films
  with `tbscreen-export xray threshold`.
- Films are read at 224 x 224 pixels, so fine miliary disease and small nodules can be missed.
- The heat map has 7 x 7 cells. It shows what raised the score, and does not outline a lesion.
"""


@dataclass(frozen=True, slots=True)
class Findings:
    films: FilmSet
    excluded: Sequence[Exclusion]
    logits: Mapping[str, Scores]  # by kind of score; NaN for a film never held out
    first_fold_int8: Scores
    threshold: int


def model_card(name: str, recipe: Recipe, findings: Findings, notes: str) -> str:
    sections = [
        f"# {name}: chest X-ray triage for tuberculosis",
        "## Training",
        "\n".join(_training(recipe, findings)),
        "## Held-out films",
        "\n".join(_figures(findings)),
        notes.strip(),
        "## Limits",
        _LIMITS,
    ]
    return "\n\n".join(filter(None, sections))


def _training(recipe: Recipe, findings: Findings) -> Iterator[str]:
    tb, first, second = findings.films.tb.numpy(), recipe.first, recipe.second
    yield (
        f"- Films: {(tb == 1).sum()} with tuberculosis, {(tb == 0).sum()} without, and a pool of "
        f"{np.isnan(tb).sum()} with no such label."
    )
    reasons = Counter(one.reason for one in findings.excluded).most_common()
    yield f"- Left out: {', '.join(f'{count} {reason}' for reason, count in reasons) or 'none'}."
    yield (
        f"- Phase I: {first.backbone}, {_epochs(first.epochs)}. Phase II: {second.backbone}, "
        f"{_epochs(second.epochs)}."
    )
    if recipe.as_published:
        yield "- As in Kim et al. 2020: one 80/20 split, which also chose each phase's epoch."
    else:
        yield (
            f"- Both phases ran in each of {recipe.folds} folds, split by patient, with drawn "
            "lesions in some films."
        )
        yield (
            "- The network in this bundle then learned from all folds' phase I networks, on "
            f"every film, for {_epochs(recipe.final_epochs)}."
        )


def _figures(findings: Findings) -> Iterator[str]:
    films, logits = findings.films, findings.logits
    tb, suspect = films.tb.numpy(), np.where(films.labelled, np.nan, films.suspect)
    held_out = ~np.isnan(logits["phase II"])
    yield "Intervals are 95%. Shifted copies have a random tone curve, sharpness and noise.\n"
    yield "| AUC | Films | Phase I | Phase II | DeLong's p |\n|---|---|---|---|---|"
    for title, truth, suffix in (
        ("Tuberculosis", tb, ""),
        ("Tuberculosis, shifted copies", tb, ", shifted"),
        ("Pool: findings like tuberculosis against none", suspect, ""),
    ):
        rows = held_out & ~np.isnan(truth)
        one, two, ill = (
            logits[f"phase I{suffix}"][rows],
            logits[f"phase II{suffix}"][rows],
            truth[rows] == 1,
        )
        if min(ill.sum(), (~ill).sum()) >= 2:
            areas = f"{auc_with_interval(one, ill)} | {auc_with_interval(two, ill)}"
            yield f"| {title} | {len(ill)} | {areas} | {delong_p(one, two, ill):.2g} |"
    rows = held_out & ~np.isnan(tb)
    rates = rates_at(findings.threshold, scores_for(logits["phase II"][rows]), tb[rows] == 1)
    yield (
        f"\nThe threshold, {findings.threshold}, was chosen on the shifted copies. On the films "
        f"themselves it gives sensitivity {rates['sensitivity']} and specificity "
        f"{rates['specificity']}."
    )
    first = (films.fold == 0).numpy()
    known = ~np.isnan(tb[first])
    ill = tb[first][known] == 1
    before, after = logits["phase II"][first][known], scores_for(findings.first_fold_int8[known])
    yield (
        f"\nOn the first fold's {len(ill)} films, AUC is {auc(before, ill):.3f} in float32 and "
        f"{auc(after, ill):.3f} as the station's int8 scores."
    )


def _epochs(count: int) -> str:
    return f"{count} epoch{'s' * (count != 1)}"
