from pathlib import Path
from typing import TYPE_CHECKING

import click

from tbscreen.cli import options
from tbscreen_export.slide_options import negative_option, positive_option

if TYPE_CHECKING:
    from tbscreen_export.evaluation.report import Section


@click.command("evaluate")
@click.argument("fields", type=options.PATH, required=False, metavar="[MARKED_FOLDER]")
@click.option("--boxes", type=options.PATH, help="The folder's boxes, if not beside its pictures.")
@click.option("--label", help="The class to keep, if the boxes have several.")
@positive_option
@negative_option
@click.option("--counts", type=options.PATH, help="A table: subject, culture, patches, bacilli.")
@click.option("--simulate", type=click.IntRange(1, 10_000), metavar="N", help="Simulate N slides.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="For --simulate and --counts.")
@click.option(
    "--bundle",
    metavar="NAME_OR_FILE",
    help="Default: auramine, or the paper's betas for --counts alone.",
)
@click.option("--out", type=options.PATH, default="evaluation.html", help="The report.")
@options.um_per_px_option
@options.json_option
def command(
    fields: Path | None,
    boxes: Path | None,
    label: str | None,
    positive: tuple[Path, ...],
    negative: tuple[Path, ...],
    counts: Path | None,
    simulate: int | None,
    seed: int,
    bundle: str | None,
    out: Path,
    um_per_px: float | None,
) -> None:
    """Measure a bundle per bacillus and per slide, and write an HTML report.

    Example: tbscreen-export evaluate --positive pos --negative neg --bundle site.zip
    """
    from tbscreen.core.sequential import PRESETS
    from tbscreen_export.boxes import read_boxed_set
    from tbscreen_export.evaluation import sources
    from tbscreen_export.evaluation.report import report_page
    from tbscreen_export.signing import open_own_bundle

    has_pictures = fields or positive or negative or simulate
    if not (has_pictures or counts):
        raise click.UsageError("Give marked fields, --positive/--negative, --counts or --simulate.")
    out.parent.mkdir(parents=True, exist_ok=True)
    title, rule, sections = "the paper's betas", PRESETS["safe"], []
    if has_pictures or bundle:
        model = open_own_bundle(bundle or "auramine")
        title, rule = f"{model.name} {model.sha256[:12]}", model.smear.rule
    if counts:
        sections.append(sources.counts_section(rule, counts, seed))
    if fields:
        marked = read_boxed_set(fields, boxes, label=label)
        sections.append(sources.marked_section(model, fields, marked, um_per_px))
    if positive or negative:
        sections.append(sources.folders_section(model, positive, negative, um_per_px))
    if simulate:
        sections.append(sources.simulated_section(model, simulate, seed, um_per_px))
    for section in sections:
        _print(section)
    out.write_text(report_page(title, rule, sections), encoding="utf-8")
    click.echo(f"Wrote {out}.", err=True)


def _print(section: "Section") -> None:
    from dataclasses import asdict

    from tbscreen.cli.output import print_json, print_table, printable

    per_slide = [asdict(row) for row in section.per_slide]
    per_bacillus = asdict(section.per_bacillus) if section.per_bacillus else None
    if options.wants_json():
        print_json({"source": section.source, "per_slide": per_slide, "per_bacillus": per_bacillus})
        return
    print(printable(section.source))
    if per_slide:
        print_table(list(per_slide[0]), (row.values() for row in per_slide))
    if per_bacillus:
        print_table(["per bacillus", ""], per_bacillus.items())
