from pathlib import Path
from typing import Literal

import click

from tbscreen.cli import options
from tbscreen_export.slide_options import negative_option

_NETWORK_ONLY = ("steps", "batch", "start_from", "checkpoints")


@click.command("train")
@click.argument("folder", type=options.PATH)
@click.option("--stain", type=click.Choice(["auramine", "zn"]), required=True)
@click.option("--out", type=options.PATH, required=True, help="The bundle to write.")
@click.option(
    "--kind",
    type=click.Choice(["cascade", "network"]),
    help="Default: cascade for auramine, network for zn.",
)
@click.option("--boxes", type=options.PATH, help="A table of boxes, if not beside the pictures.")
@click.option("--groups", type=options.PATH, help="A table: file, and slide or capture_run.")
@click.option("--label", help="The class to keep, if the boxes have several.")
@negative_option
@click.option("--colour", is_flag=True, help="Cascade: use all three bands, not green alone.")
@click.option(
    "--steps", type=click.IntRange(1, 10**6), default=2000, help="Network: steps of each fit."
)
@click.option("--batch", type=click.IntRange(2, 1024), default=16, help="Network: crops a step.")
@click.option("--start-from", metavar="NAME_OR_FILE", help="Fine-tune this bundle's network.")
@click.option(
    "--checkpoints",
    type=options.PATH,
    help="Network: where to keep progress. Default: OUT.checkpoints, until the bundle is written.",
)
@click.option(
    "--unmarked-share",
    type=click.FloatRange(0, 0.9),
    default=0.0,
    help="Without negative slides: the share of unboxed detections that you judge to be bacilli.",
)
@click.option("--about", default="", help="For the model card: the data's source and credit.")
@click.option("--built-in", is_flag=True, help="Mark the bundle as the package's, not a site's.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True)
@options.um_per_px_option
@options.json_option
def command(
    folder: Path,
    stain: Literal["auramine", "zn"],
    out: Path,
    kind: str | None,
    boxes: Path | None,
    groups: Path | None,
    label: str | None,
    negative: tuple[Path, ...],
    colour: bool,
    steps: int,
    batch: int,
    start_from: str | None,
    checkpoints: Path | None,
    unmarked_share: float,
    about: str,
    built_in: bool,
    seed: int,
    um_per_px: float | None,
) -> None:
    """Train a smear detector on boxed fields, and write it as a signed bundle.

    FOLDER holds the pictures, with a subfolder for each slide unless --groups names them. Boxes
    are in a table (file, xmin, ymin, xmax, ymax) or in Pascal VOC files. A network's training
    carries on from its checkpoints when the same command is given again.

    Example: tbscreen-export train fields --stain zn --boxes boxes.csv --out site.zip
    """
    import shutil
    from dataclasses import asdict

    from tbscreen.cli.output import print_json, print_table
    from tbscreen_export.learning.cards import training_card, validation_rows
    from tbscreen_export.learning.learner import Learner, require_writable
    from tbscreen_export.learning.training import gather, train
    from tbscreen_export.recalibration import next_steps
    from tbscreen_export.signing import open_own_bundle, write_bundle

    kind = kind or ("network" if stain == "zn" else "cascade")
    if (kind, stain) == ("cascade", "zn"):
        raise click.UsageError("The cascade reads only fluorescence. Use --kind network for zn.")
    for name in _NETWORK_ONLY if kind == "cascade" else ("colour",):
        if (
            click.get_current_context().get_parameter_source(name)
            is not click.core.ParameterSource.DEFAULT
        ):
            raise click.UsageError(f"--{name.replace('_', '-')} is not for a {kind}. Leave it out.")
    require_writable(out)
    scratch = out.with_name(f"{out.name}.checkpoints")
    learner: Learner
    if kind == "cascade":
        from tbscreen_export.learning.cascade_learner import CascadeLearner

        learner = CascadeLearner(colour, seed=seed)
    else:
        from tbscreen_export.learning.network_learner import NetworkLearner
        from tbscreen_export.network.recipe import Recipe

        recipe = Recipe(steps=steps, batch=batch, seed=seed)
        start = open_own_bundle(start_from) if start_from else None
        learner = NetworkLearner(stain, recipe, checkpoints or scratch, start)
    material = gather(folder, stain, boxes, groups, label, negative, um_per_px)
    trained = train(material, learner, "built-in" if built_in else "site", seed, unmarked_share)
    card = training_card(out.stem, material, trained, about, unmarked_share)
    model = trained.model
    bundle = write_bundle(out, model.manifest(out.stem, trained.smear), model.with_card(card))
    if kind == "network" and not checkpoints:
        shutil.rmtree(scratch)
    if options.wants_json():
        print_json(
            {
                "bundle_sha256": bundle.sha256,
                "held_out": trained.held_out,
                "by_slide": material.by_slide,
                "min_score": trained.smear.min_score,
                **asdict(trained.validation),
            }
        )
    else:
        print_table(["On held-out fields", "Value (95% interval)"], validation_rows(trained))
        print(next_steps(out))
