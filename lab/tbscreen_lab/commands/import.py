from pathlib import Path

import click

from tbscreen.cli.options import PATH, json_option, wants_json
from tbscreen_lab.options import db_option, opened


@click.command()
@click.argument("files", metavar="FILE_OR_FOLDER...", type=PATH, nargs=-1, required=True)
@db_option
@json_option
def command(files: tuple[Path, ...], db: str | None) -> None:
    """Take in stations' files from a USB stick, and write their receipts beside them.

    Example: tbscreen-lab import /media/stick --db lab.sqlite
    """
    import shutil
    import tempfile
    from dataclasses import asdict

    from tbscreen.cli.output import meter, print_json, printable
    from tbscreen.core.durable import durable_file
    from tbscreen.core.errors import BadInput, TbscreenError
    from tbscreen.sync.usb import RECEIPTS_SUFFIX, RECORDS_SUFFIX, DamagedFile, files_ending
    from tbscreen_lab.sync.usb import import_file

    paths = [path for given in files for path in files_ending(RECORDS_SUFFIX, given)]
    if not paths:
        raise BadInput(
            f"There is no {RECORDS_SUFFIX} file there. Check that it is the right stick."
        )
    failures = []
    with opened(db) as engine:
        for path in paths:
            receipts = path.with_suffix(RECEIPTS_SUFFIX)
            # Made aside, so that a full or write-protected stick still gives up its records.
            with tempfile.TemporaryFile() as answer:
                try:
                    with path.open("rb") as file, meter() as progress:
                        imported = import_file(engine, file, answer, progress)
                except TbscreenError as error:
                    failures.append(f"{path.name}: {error}")
                    continue
                except OSError as error:
                    failures.append(f"{path}: {error.strerror}. Check the name and the stick.")
                    continue
                try:
                    answer.seek(0)
                    with durable_file(receipts) as file:
                        shutil.copyfileobj(answer, file)
                except OSError as error:
                    failures.append(
                        f"{path.name} is imported, but its receipts could not be written "
                        f"({error.strerror}). Copy it to another stick and import it from there."
                    )
                    continue
            if wants_json():
                print_json({"file": str(path), "receipts": str(receipts), **asdict(imported)})
            else:
                print(
                    f"{printable(imported.station)}: new records {imported.records}, "
                    f"new pictures {imported.pictures}, refused {imported.refused}. "
                    f"Receipts: {printable(receipts)}"
                )
            if imported.damaged:
                failures.append(f"{path.name}: {DamagedFile()}")
    if failures:
        raise BadInput(printable(" ".join(failures)))
