from pathlib import Path

import click

from tbscreen.cli.options import PATH, json_option, wants_json
from tbscreen_lab.options import db_option, opened
from tbscreen_lab.selecting import period_option, selected, station_option


@click.command()
@click.argument("system", type=click.Choice(["fhir", "dhis2"]))
@click.option(
    "--settings", type=PATH, metavar="FILE", required=True, help="Servers, secrets and DHIS2 ids."
)
@station_option
@period_option
@click.option("--again", is_flag=True, help="For fhir: resend what the server has acknowledged.")
@click.option("--preliminary", is_flag=True, help="For fhir: also send what nobody has released.")
@db_option
@json_option
def command(
    system: str,
    settings: Path,
    station: str | None,
    period: str | None,
    again: bool,
    preliminary: bool,
    db: str | None,
) -> None:
    """Send new and changed results to a FHIR server, or a period's totals to DHIS2.

    Repeating it doubles nothing. It exits non-zero unless everything was stored.

    \b
    Example:
      tbscreen-lab push dhis2 --settings national.toml --period 2026Q1
    """
    from dataclasses import asdict

    from tbscreen.cli.output import print_json, printable
    from tbscreen_lab import national

    server = national.server_for(system, settings)
    with opened(db) as engine:
        selection = selected(engine, station, period)
        if system == "fhir":
            pushed = national.push_fhir(
                engine, selection, server, again=again, preliminary=preliminary
            )
        else:
            pushed = national.push_dhis2(engine, selection, server, national.dhis2_ids(settings))
    if wants_json():
        print_json(asdict(pushed))
    else:
        click.echo(f"{'Results' if system == 'fhir' else 'Facilities'} stored: {pushed.accepted}")
        if pushed.held_back:
            click.echo(
                f"Held back as simulated, or unreleased (see --preliminary): {pushed.held_back}"
            )
        for problem in pushed.problems:
            click.echo(f"Not stored: {printable(problem)}")
    if pushed.problems:
        raise national.PushStopped(
            f"Not everything was stored ({printable(pushed.problems[0])[:300]}). "
            "Put that right and push again."
        )
