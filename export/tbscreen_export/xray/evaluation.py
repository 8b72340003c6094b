"""Scoring labelled films as the station does, to judge a bundle or to set a site's threshold."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tbscreen.bundle.archive import Bundle
from tbscreen.bundle.manifest import MODEL_CARD
from tbscreen.cli.output import with_progress
from tbscreen.core.durable import durable_file
from tbscreen.core.errors import BadInput
from tbscreen.xray.intake import open_films
from tbscreen.xray.reader import XrayReader
from tbscreen_export.signing import write_bundle
from tbscreen_export.xray import statistics
from tbscreen_export.xray.catalogue import Entry
from tbscreen_export.xray.statistics import Estimate, Scores, Truth

# A new case scores below all of n known ones once in n + 1 times.
MIN_CASES = 20
MIN_FILMS_FOR_A_BUDGET = 100


@dataclass(frozen=True, slots=True)
class Scored:
    """The films that every reader scored, and how many others there were."""

    scores: Sequence[Scores]  # one array for each reader
    diseased: Truth
    refused: int
    refused_with_tb: int

    def require_both_kinds(self) -> None:
        ill, well = int(self.diseased.sum()), int((~self.diseased).sum())
        if min(ill, well) < 2:
            raise BadInput(
                f"{ill} films with tuberculosis and {well} without were scored. Give at least two "
                "of each."
            )

    @property
    def counts(self) -> dict[str, int]:
        return {
            "films": len(self.diseased),
            "with_tb": int(self.diseased.sum()),
            "refused": self.refused,
            "refused_with_tb": self.refused_with_tb,
        }


def score_films(readers: Sequence[XrayReader], entries: Sequence[Entry]) -> Scored:
    films = open_films(entry.path for entry in entries)
    rows = [
        [reader.assess(film, entry.age_years).score for reader in readers]
        for entry, film in zip(with_progress(entries, "Films"), films, strict=True)
    ]
    scores, diseased = np.array(rows, float), np.array([bool(entry.tb) for entry in entries])
    kept = ~np.isnan(scores).any(axis=1)
    return Scored(
        list(scores[kept].T), diseased[kept], int((~kept).sum()), int(diseased[~kept].sum())
    )


def figures(scored: Scored, threshold: int) -> dict[str, Any]:
    scored.require_both_kinds()
    scores, diseased = scored.scores[0], scored.diseased
    _, sensitivity, specificity = statistics.roc(scores, diseased)
    return {
        **scored.counts,
        "auc": statistics.auc_with_interval(scores, diseased),
        "threshold": threshold,
        **statistics.rates_at(threshold, scores, diseased),
        # WHO's minimum for a triage test is 90% sensitivity with 70% specificity.
        "specificity_at_90_sensitivity": float(specificity[sensitivity >= 0.9].max()),
        "sensitivity_at_70_specificity": float(sensitivity[specificity >= 0.7].max(initial=0)),
    }


def comparison(scored: Scored) -> dict[str, Any]:
    scored.require_both_kinds()
    first, second = scored.scores
    return {
        **scored.counts,
        "first_auc": statistics.auc_with_interval(first, scored.diseased),
        "second_auc": statistics.auc_with_interval(second, scored.diseased),
        "delong_p": statistics.delong_p(first, second, scored.diseased),
    }


def site_threshold(
    scored: Scored, sensitivity: float | None, budget: float | None
) -> dict[str, Any]:
    """For `sensitivity` if it is given, or else to refer at most the share `budget`."""
    scores = scored.scores[0]
    if sensitivity is not None:
        scored.require_both_kinds()
        return figures(
            scored, int(statistics.threshold_for_sensitivity(sensitivity, scores, scored.diseased))
        )
    threshold = statistics.threshold_for_budget(budget or 0, scores)
    if threshold is None:
        raise BadInput(
            f"No threshold refers so few of these {len(scores)} films. Raise the budget or add "
            "films."
        )
    if scored.diseased.any():
        return figures(scored, int(threshold))
    return {
        "films": len(scores),
        "refused": scored.refused,
        "threshold": int(threshold),
        "referred": statistics.share_of(scores >= threshold),
    }


def require_enough_to_raise(scored: Scored, *, for_budget: bool) -> None:
    """A higher threshold sends more people home, so a handful of films cannot justify one."""
    has, needs, what = (
        (len(scored.diseased), MIN_FILMS_FOR_A_BUDGET, "films")
        if for_budget
        else (int(scored.diseased.sum()), MIN_CASES, "films with tuberculosis")
    )
    if has < needs:
        raise BadInput(
            f"Nothing was written: raising the threshold needs {needs} {what}, and {has} were "
            "scored. Add films."
        )


def write_with_threshold(bundle: Bundle, found: dict[str, Any], out: Path) -> None:
    lines = "".join(
        f"- {name.replace('_', ' ')}: {in_words(value)}\n" for name, value in found.items()
    )
    section = (
        "\n## This site's threshold\n\nIt replaces any above. These figures are from the films "
        f"that chose it, so they flatter it.\n\n{lines}"
    )
    model = {**bundle.manifest.model, "threshold": found["threshold"]}
    manifest = msgspec.structs.replace(bundle.manifest, name=out.stem, model=model)
    write_bundle(
        out, manifest, {**bundle.files, MODEL_CARD: bundle.file(MODEL_CARD) + section.encode()}
    )


def roc_points(scored: Scored) -> list[dict[str, float]]:
    names = ("threshold", "sensitivity", "specificity")
    curve = np.column_stack(statistics.roc(scored.scores[0], scored.diseased))
    return [dict(zip(names, point, strict=True)) for point in curve.tolist()]


def draw_roc(scored: Scored, names: Sequence[str], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "1 - specificity", "ylabel": "Sensitivity"})
    axes.fill_between([0, 0.3], 0.9, 1, color="0.88", label="WHO's minimum for triage")
    for name, scores in zip(names, scored.scores, strict=True):
        _, sensitivity, specificity = statistics.roc(scores, scored.diseased)
        area = statistics.auc_with_interval(scores, scored.diseased)
        axes.plot(
            [*(1 - specificity), 0], [*sensitivity, 0], label=f"{name.replace('$', '')}: AUC {area}"
        )
    axes.legend(loc="lower right")
    with durable_file(path, mode=0o644) as file:
        figure.savefig(file, format="png", dpi=150)


def in_words(value: object) -> str:
    return "none" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)


def as_json(found: dict[str, Any]) -> dict[str, Any]:
    return {
        name: asdict(value) if isinstance(value, Estimate) else value
        for name, value in found.items()
    }
