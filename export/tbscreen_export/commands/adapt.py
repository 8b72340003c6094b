from pathlib import Path

import click

from tbscreen.cli import options
from tbscreen_export.slide_options import negative_option, positive_option


@click.command("adapt")
@positive_option
@negative_option
@click.option("--out", type=options.PATH, required=True, help="The bundle to write.")
@click.option("--bundle", default="auramine", metavar="NAME_OR_FILE", help="The current detector.")
@click.option("--reviewed", type=options.PATH, metavar="DIR", help="Crops and their labels.csv.")
@click.option(
    "--steps",
    type=click.IntRange(1, 10**6),
    default=400,
    show_default=True,
    help="For a network: the steps of each fine-tuning.",
)
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True)
@options.um_per_px_option
@options.json_option
def command(
    positive: tuple[Path, ...],
    negative: tuple[Path, ...],
    out: Path,
    bundle: str,
    reviewed: Path | None,
    steps: int,
    seed: int,
    um_per_px: float | None,
) -> None:
    """Teach a detector your microscope and debris, from slides without boxes.

    It learns false alarms from the negative slides, refits the betas, and compares old with new
    on held-out slides. A worse bundle is not written. Give at least three slides of each kind.

    Example: tbscreen-export adapt --positive pos --negative neg --out site.zip
    """
    if not (positive and negative):
        raise click.UsageError(
            "Give slides with both --positive and --negative; reviewed crops only add to them."
        )
    from dataclasses import asdict
    from tempfile import TemporaryDirectory

    from tbscreen.cli.output import print_json, print_table
    from tbscreen_export.learning.adaptation import adapt, learner_for
    from tbscreen_export.learning.cards import adaptation_card, comparison
    from tbscreen_export.learning.learner import require_writable
    from tbscreen_export.learning.reviewed import read_reviewed
    from tbscreen_export.recalibration import next_steps
    from tbscreen_export.signing import open_own_bundle, write_bundle
    from tbscreen_export.slide_folders import find_slides

    old = open_own_bundle(bundle)
    slides = find_slides(positive, negative, um_per_px, old)
    crops = read_reviewed(reviewed) if reviewed else []
    require_writable(out)
    with TemporaryDirectory() as checkpoints:
        learner = learner_for(old, Path(checkpoints), steps, seed)
        for crop, is_bacillus in crops:
            learner.add_reviewed(crop, is_bacillus)
        adapted = adapt(old, slides, learner)
    card = adaptation_card(out.stem, old, adapted, len(slides), len(crops))
    model = adapted.model
    new = write_bundle(out, model.manifest(out.stem, adapted.smear), model.with_card(card))
    if options.wants_json():
        print_json(
            {"bundle_sha256": new.sha256, "old": asdict(adapted.old), "new": asdict(adapted.new)}
        )
    else:
        print_table(["On held-out slides", "old", "new"], comparison(adapted))
        print(f"Learnt from {len(slides)} slides and {len(crops)} reviewed crops.")
        print(next_steps(out))
