import click

from tbscreen.cli import options

_COLUMNS = ("started_at", "specimen", "decision", "grade", "bacilli", "fields_used", "reason")


@click.command("results")
@click.option("--specimen", metavar="ID", help="Only this specimen's slides.")
@options.data_option
@options.json_option
def command(specimen: str | None) -> None:
    """List the machine's result for each stored slide, oldest first.

    Example: tbscreen results --json
    """
    from tbscreen.cli.output import print_json, print_table
    from tbscreen.cli.slides import slide_line
    from tbscreen.store.scans import scans

    home = options.chosen_home()
    if not home.store_path.exists():
        click.echo(f"No slide has been stored in {home.folder}.", err=True)
        return
    with home.open_store() as store:
        lines = map(slide_line, scans(store, specimen))
        if options.wants_json():
            for line in lines:
                print_json(line)
            return
        print_table(_COLUMNS, (map(line.get, _COLUMNS) for line in lines))
