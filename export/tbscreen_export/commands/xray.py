from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from tbscreen.cli import options

if TYPE_CHECKING:
    from tbscreen.xray.reader import XrayReader
    from tbscreen_export.xray.catalogue import Entry
    from tbscreen_export.xray.evaluation import Scored

_labels = click.argument("labels", type=options.PATH)
_sites = click.option(
    "--site", "sites", multiple=True, help="Use only this site's rows of the table."
)
_bundle = click.option("--bundle", default="xray", metavar="NAME_OR_FILE", help="The X-ray bundle.")
_roc = click.option("--roc", type=options.PATH, metavar="PNG", help="Draw the ROC curve here.")


@click.group("xray")
def command() -> None:
    """Train and judge chest X-ray models, and set a site's threshold.

    LABELS is a table with the columns file and tb (and perhaps site, patient_id and age), or a
    folder that holds tb/ and normal/.

    Example: tbscreen-export xray evaluate labels.csv
    """


@command.command()
@_labels
@_sites
@click.option("--out", required=True, type=options.PATH, metavar="ZIP", help="The bundle to write.")
@click.option(
    "--pool", type=options.PATH, metavar="DIR", help="Films without labels, for phase II."
)
@click.option(
    "--pool-table",
    type=options.PATH,
    metavar="CSV",
    help="The pool's file, and perhaps patient_id, findings and age.",
)
@click.option(
    "--preset",
    type=click.Choice(["best", "quick", "paper"], case_sensitive=False),
    default="best",
    help="The recipe.",
)
@click.option("--epochs", type=click.IntRange(1), help="For every network. Default: the preset's.")
@click.option(
    "--sensitivity", type=options.Share(), default=0.95, help="What the threshold must reach."
)
@click.option("--new-gate", is_flag=True, help="Train a gate too, in place of the built-in one.")
@click.option("--notes", type=click.File(encoding="utf-8-sig"), help="Markdown for the model card.")
@click.option(
    "--weights", type=options.PATH, metavar="DIR", help="Published weights, in place of the hub."
)
@click.option(
    "--work", type=options.PATH, metavar="DIR", help="Checkpoints. Default: beside the bundle."
)
@options.json_option
def train(
    labels: Path,
    sites: tuple[str, ...],
    out: Path,
    pool: Path | None,
    pool_table: Path | None,
    preset: str,
    epochs: int | None,
    sensitivity: float,
    new_gate: bool,
    notes: TextIO | None,
    weights: Path | None,
    work: Path | None,
) -> None:
    """Curate the films, run both phases, and write a signed int8 bundle.

    After an interruption, the same command carries on.

    Example: tbscreen-export xray train labelled --pool unlabelled --out district.zip
    """
    import logging

    from tbscreen.bundle.manifest import MODEL_CARD
    from tbscreen.cli.output import print_json, warn
    from tbscreen_export.xray import pipeline
    from tbscreen_export.xray.catalogue import labelled_films, pool_films
    from tbscreen_export.xray.loop import Workshop
    from tbscreen_export.xray.recipes import RECIPES

    if pool_table and not pool:
        raise click.UsageError("--pool-table needs --pool, the folder that holds its files.")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tbscreen_export.xray").setLevel(logging.INFO)
    entries = labelled_films(labels, sites) + (pool_films(pool, pool_table) if pool else [])
    recipe = RECIPES[preset].lasting(epochs) if epochs else RECIPES[preset]
    order = pipeline.Order(entries, recipe, sensitivity, new_gate, notes.read() if notes else "")
    bundle = pipeline.train(order, Workshop(work or out.with_suffix(".work"), weights), out)
    if options.wants_json():
        print_json({"file": str(out), "sha256": bundle.sha256, **bundle.manifest.model})
    else:
        print(bundle.file(MODEL_CARD).decode())
    warn(f"Wrote {out}.")


@command.command()
@_labels
@_sites
@_bundle
@click.option("--threshold", type=click.IntRange(0, 100), help="Default: the bundle's.")
@_roc
@options.json_option
def evaluate(
    labels: Path, sites: tuple[str, ...], bundle: str, threshold: int | None, roc: Path | None
) -> None:
    """Give AUC, sensitivity, specificity, PPV and NPV, with 95% intervals.

    Example: tbscreen-export xray evaluate labels.csv --site montgomery --roc roc.png
    """
    from tbscreen_export.xray import evaluation
    from tbscreen_export.xray.catalogue import labelled_films

    (reader,), scored = _score(labelled_films(labels, sites), bundle)
    found = evaluation.figures(
        scored, reader.settings.threshold if threshold is None else threshold
    )
    _show(found | ({"roc": evaluation.roc_points(scored)} if options.wants_json() else {}))
    if roc:
        evaluation.draw_roc(scored, [reader.bundle.name], roc)


@command.command()
@_labels
@click.argument("first")
@click.argument("second")
@_sites
@_roc
@options.json_option
def compare(
    labels: Path, first: str, second: str, sites: tuple[str, ...], roc: Path | None
) -> None:
    """Compare two bundles' AUCs on the same films, by DeLong's test.

    Example: tbscreen-export xray compare labels.csv xray district.zip
    """
    from tbscreen_export.xray import evaluation
    from tbscreen_export.xray.catalogue import labelled_films

    readers, scored = _score(labelled_films(labels, sites), first, second)
    _show(evaluation.comparison(scored))
    if roc:
        evaluation.draw_roc(scored, [reader.bundle.name for reader in readers], roc)


@command.command()
@_labels
@_sites
@_bundle
@click.option("--sensitivity", type=options.Share(), help="The share of cases to find.")
@click.option("--budget", type=options.Share(), help="The share of people who can be tested.")
@click.option(
    "--unlabelled", is_flag=True, help="LABELS is any folder of films. Only for --budget."
)
@click.option(
    "--out", type=options.PATH, metavar="ZIP", help="Write the bundle with this threshold."
)
@options.json_option
def threshold(
    labels: Path,
    sites: tuple[str, ...],
    bundle: str,
    sensitivity: float | None,
    budget: float | None,
    unlabelled: bool,
    out: Path | None,
) -> None:
    """Choose a site's threshold, for a sensitivity or for a testing budget.

    For a budget, the films must be a fair sample of the people screened.

    Example: tbscreen-export xray threshold clinic.csv --sensitivity 0.95 --out clinic.zip
    """
    from tbscreen.cli.output import warn
    from tbscreen_export.xray import evaluation
    from tbscreen_export.xray.catalogue import labelled_films, pool_films

    if (sensitivity is None) == (budget is None) or (unlabelled and budget is None):
        raise click.UsageError("Give either --budget, or --sensitivity with labelled films.")
    if unlabelled and sites:
        raise click.UsageError("--site picks rows of a table, so it cannot go with --unlabelled.")
    entries = pool_films(labels, None) if unlabelled else labelled_films(labels, sites)
    (reader,), scored = _score(entries, bundle)
    found = evaluation.site_threshold(scored, sensitivity, budget)
    _show(found)
    if out:
        before, after = reader.settings.threshold, found["threshold"]
        if after > before:
            evaluation.require_enough_to_raise(scored, for_budget=budget is not None)
        evaluation.write_with_threshold(reader.bundle, found, out)
        warn(f"Wrote {out}. The threshold was {before} and is {after}.")


def _score(entries: list["Entry"], *bundles: str) -> tuple[list["XrayReader"], "Scored"]:
    from tbscreen.xray.reader import XrayReader
    from tbscreen_export.signing import open_own_bundle
    from tbscreen_export.xray.evaluation import score_films

    readers = [XrayReader(open_own_bundle(bundle)) for bundle in bundles]
    return readers, score_films(readers, entries)


def _show(found: dict[str, Any]) -> None:
    from tbscreen.cli.output import print_json, print_table
    from tbscreen_export.xray.evaluation import as_json, in_words

    if options.wants_json():
        print_json(as_json(found))
    else:
        rows = [(name.replace("_", " "), in_words(value)) for name, value in found.items()]
        print_table(("Figure", "Value (95% interval)"), rows)
