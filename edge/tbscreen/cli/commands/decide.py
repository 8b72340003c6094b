from pathlib import Path

import click

from tbscreen.cli import options


@click.command("decide")
@click.argument("counts", type=options.PATH, metavar="COUNTS.csv")
@click.option(
    "--preset",
    type=click.Choice(["safe", "paper", "baseline"], case_sensitive=False),
    default="safe",
    help="The station's rule, the published one, or count-and-threshold.",
)
@click.option(
    "--prior-negative",
    type=options.Share(open_ends=True),
    default=0.5,
    help="Changes the probability shown, never the decision.",
)
@click.option(
    "--bundle",
    metavar="NAME_OR_FILE",
    help="Use the betas of the detector that made the counts. Default: the paper's betas.",
)
@options.data_option
@options.json_option
def command(counts: Path, preset: str, prior_negative: float, bundle: str | None) -> None:
    """Decide slides from a table of counts.

    The columns are subject, patches and bacilli, with one row per field or per subject.
    A patch is 187.4 µm².

    Example: tbscreen decide counts.csv --preset paper
    """
    from tbscreen.cli.output import print_json, print_table
    from tbscreen.core import sequential
    from tbscreen.core.counts import decide_subjects, read_counts
    from tbscreen.core.fixedpoint import NANO
    from tbscreen.core.posterior import log_odds_of, p_negative_of

    rule = sequential.PRESETS[preset]
    if bundle:
        smear = options.chosen_home().open_bundle(bundle).smear.rule
        rule = type(rule)(smear.calibration, smear.scale)
    prior = log_odds_of(prior_negative)
    lines = [
        {
            "subject": subject,
            "decision": rule.decision(evidence),
            "p_negative": p_negative_of(evidence.log_odds_nano + prior),
            "log_odds": (evidence.log_odds_nano + prior) / NANO,
            "bacilli": evidence.bacilli,
            "patches": evidence.patches,
            "fields_used": evidence.fields,
            "calibration": rule.calibration.origin,
        }
        for subject, evidence in decide_subjects(rule, read_counts(counts)).items()
    ]
    if options.wants_json():
        for line in lines:
            print_json(line)
    else:
        print_table(list(lines[0]), (line.values() for line in lines))
