from pathlib import Path

import click

from tbscreen.cli.options import PATH
from tbscreen_lab.options import db_option, opened
from tbscreen_lab.selecting import period_option, selected, station_option


@click.command()
@click.argument(
    "what", type=click.Choice(["results", "register", "counts", "fhir", "dhis2", "crops"])
)
@click.argument("out", type=PATH)
@station_option
@period_option
@click.option("--settings", type=PATH, metavar="FILE", help="For dhis2: the file with [totals].")
@click.option(
    "--stain", type=click.Choice(["auramine", "zn"]), default="auramine", help="For crops."
)
@click.option("--simulated", is_flag=True, help="For crops: simulated scans in place of real ones.")
@db_option
def command(
    what: str,
    out: Path,
    station: str | None,
    period: str | None,
    settings: Path | None,
    stain: str,
    simulated: bool,
    db: str | None,
) -> None:
    """Write results to a new file, OUT.

    \b
    results   CSV, a line for each smear or X-ray
    register  CSV, the WHO laboratory register
    counts    CSV, each station's totals for --period
    fhir      a FHIR R4 transaction bundle
    dhis2     a DHIS2 data value set for --period
    crops     reviewed candidates and labels.csv, as a folder or a .zip

    \b
    Example:
      tbscreen-lab export register register.csv --period 2026Q1
    """
    from tbscreen_lab import exports

    if what == "dhis2" and settings is None:
        raise click.UsageError("dhis2 needs --settings FILE.")
    as_folder = what == "crops" and out.suffix.lower() != ".zip"
    note = ""
    with opened(db) as engine, exports.drafting(out, as_folder=as_folder) as draft:
        selection = selected(engine, station, period)
        if what == "crops":
            files = exports.reviewed_crops(engine, selection, stain, simulated=simulated)
            write = exports.write_folder if as_folder else exports.write_zip
            note = f". Crops: {write(files, draft) - 1}"  # and labels.csv
        else:
            if settings and what == "dhis2":
                from tbscreen_lab.national import dhis2_ids

                chunks = exports.dhis2_json(engine, selection, dhis2_ids(settings))
            else:
                chunks = exports.STREAMED[what][0](engine, selection)
            with draft.open("wb") as file:
                file.writelines(chunks)
    click.echo(f"Wrote {out}{note}", err=True)
