import click

from tbscreen.cli import options


@click.command("verify")
@options.data_option
@options.json_option
def command() -> None:
    """Check that the store is whole and that every posterior replays.

    Example: tbscreen verify --data /media/backup/tbscreen
    """
    from tbscreen.cli.output import print_json, with_progress
    from tbscreen.store.errors import StoreDamaged
    from tbscreen.store.verify import problems_in

    home = options.chosen_home()
    with home.open_existing_store() as store:
        problems, records = list(problems_in(store, with_progress)), store.head()[0]
    if options.wants_json():
        print_json({"whole": not problems, "records": records, "problems": problems})
    if problems:
        others = f", and {len(problems) - 1} more faults" if problems[1:] else ""
        raise StoreDamaged(home.store_path, problems[0] + others)
    if not options.wants_json():
        print(f"All {records} records are whole, and every posterior replays.")
