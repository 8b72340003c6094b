import click

from tbscreen.cli.options import json_option, wants_json
from tbscreen_lab.options import db_option, opened
from tbscreen_lab.selecting import period_option, selected, station_option


@click.command()
@station_option
@period_option
@click.option("--xray", is_flag=True, help="List chest X-rays in place of smears.")
@db_option
@json_option
def command(station: str | None, period: str | None, xray: bool, db: str | None) -> None:
    """List the results that stations have sent, each as it now stands.

    \b
    Example:
      tbscreen-lab results --station "Hill Clinic" --period 2026Q1 --json
    """
    from dataclasses import replace

    from tbscreen.cli.output import print_json, print_table
    from tbscreen_lab.exports import result_lines

    with opened(db) as engine:
        selection = replace(selected(engine, station, period), tests=("xray" if xray else "smear",))
        lines = result_lines(engine, selection)
        if wants_json():
            for line in lines:
                print_json(line)
            return
        shown = (
            "station",
            "specimen",
            "received",
            "status",
            "decision",
            "score" if xray else "grade",
            "warning",
        )
        print_table(shown, ([line[key] for key in shown] for line in lines))
