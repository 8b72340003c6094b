from pathlib import Path

import click

from tbscreen.cli import options
from tbscreen.core.grading import SCALES
from tbscreen_export.slide_options import negative_option, positive_option

_PSEUDO_COUNT = click.FloatRange(1e-6, 1e9)


@click.command("calibrate")
@click.argument("cohort", type=options.PATH, required=False, metavar="[COHORT.csv]")
@positive_option
@negative_option
@click.option("--prototypes", is_flag=True, help="Fit one slide per class, not a cohort.")
@click.option(
    "--prior",
    type=(_PSEUDO_COUNT, _PSEUDO_COUNT),
    default=(1, 1),
    metavar="A B",
    help="The beta that the prototypes update.",
)
@click.option("--shared-shape", is_flag=True, help="Give both betas the same first parameter.")
@click.option("--scale", type=click.Choice(SCALES), help="Grading scale. Default: the bundle's.")
@click.option("--bundle", default="auramine", metavar="NAME_OR_FILE", help="The detector.")
@click.option("--out", type=options.PATH, help="Write the bundle with its new betas here.")
@options.um_per_px_option
@options.json_option
def command(
    cohort: Path | None,
    positive: tuple[Path, ...],
    negative: tuple[Path, ...],
    prototypes: bool,
    prior: tuple[float, float],
    shared_shape: bool,
    scale: str | None,
    bundle: str,
    out: Path | None,
    um_per_px: float | None,
) -> None:
    """Fit the two betas and the stopping thresholds to slides of known status.

    Give folders of slides, or a table with the columns subject, culture, patches and bacilli.

    Example: tbscreen-export calibrate --positive pos --negative neg --out site.zip
    """
    from tbscreen.cli.output import print_json
    from tbscreen.core.posterior import p_negative_of
    from tbscreen_export.calibration import fit_cohort, fit_prototypes
    from tbscreen_export.cohorts import count_folders, read_cohort
    from tbscreen_export.learning.learner import require_writable
    from tbscreen_export.recalibration import describe, next_steps, write_recalibrated
    from tbscreen_export.signing import open_own_bundle

    if not (cohort or positive or negative):
        raise click.UsageError("Give a cohort table, or --positive and --negative folders.")
    model = open_own_bundle(bundle)
    if out:
        require_writable(out)
    subjects = list(read_cohort(cohort).values()) if cohort else []
    subjects += [slide.subject for slide in count_folders(model, positive, negative, um_per_px)]
    scale = scale or model.smear.scale
    if prototypes:
        fit = fit_prototypes(subjects, SCALES[scale], "site", prior)
    else:
        fit = fit_cohort(subjects, SCALES[scale], "site", shared_shape)
    written = write_recalibrated(model, fit, scale, len(subjects), out) if out else None
    if options.wants_json():
        print_json(
            {
                "negative": [fit.negative.a, fit.negative.b],
                "positive": [fit.positive.a, fit.positive.b],
                "positive_at": p_negative_of(fit.positive_at_nano),
                "negative_at": p_negative_of(fit.negative_at_nano),
                "slides": len(subjects),
                "bundle_sha256": written.sha256 if written else None,
            }
        )
    else:
        print(describe(fit) + (f"\n{next_steps(out)}" if out else ""))
