from pathlib import Path
from typing import TYPE_CHECKING

import click

from tbscreen.cli import options

if TYPE_CHECKING:
    from tbscreen.xray.intake import Film
    from tbscreen.xray.reader import Triage, XrayReader


@click.command("xray")
@click.argument("images", nargs=-1, required=True, type=options.PATH, metavar="IMAGE_OR_FOLDER...")
@click.option("--age", type=click.IntRange(0, 120), help="In years. Under 15 is refused.")
@click.option("--heat-maps", type=options.PATH, metavar="DIR", help="Draw each scored film here.")
@click.option(
    "--patient", metavar="CARD", help="Store the one film given in this patient's record."
)
@click.option("--bundle", metavar="FILE", help="Default: the installed or built-in X-ray bundle.")
@options.data_option
@options.json_option
def command(
    images: tuple[Path, ...],
    age: int | None,
    heat_maps: Path | None,
    patient: str | None,
    bundle: str | None,
) -> None:
    """Score chest X-rays (DICOM, PNG or JPEG) from 0 to 100, and say whom to refer for sputum.

    Nothing is stored without --patient.

    Example: tbscreen xray /media/usb --heat-maps maps --json
    """
    from tbscreen.cli.output import print_json, printable, warn, with_progress
    from tbscreen.xray.finding import films_among
    from tbscreen.xray.intake import open_films
    from tbscreen.xray.reader import XrayReader
    from tbscreen.xray.refusal import FilmRefusal

    paths = films_among(images)
    if patient is not None and (len(paths) > 1 or age is not None):
        raise click.UsageError("--patient takes one film, and the age from the register.")
    reader = XrayReader(options.chosen_home().open_bundle(bundle, role="xray"))
    unreadable = 0
    films = zip(with_progress(paths, "Films", len(paths)), open_films(paths), strict=True)
    for number, (path, opened) in enumerate(films, 1):
        if patient is None or isinstance(opened, FilmRefusal):
            triage, film = reader.assess(opened, age), None
        else:
            triage, film = _stored(reader, opened, patient)
        if triage.reason is FilmRefusal.UNREADABLE:
            warn(f"{path} is not a whole DICOM, PNG, JPEG or TIFF file. Export or copy it again.")
            unreadable += 1
        drawn = _drawn(triage, heat_maps / f"{number}-{path.stem}.jpg") if heat_maps else None
        if options.wants_json():
            outcome = {
                name: getattr(triage, name) for name in ("usable", "reason", "score", "refer")
            }
            more = {"threshold": reader.settings.threshold, "heat_map": drawn, "film": film}
            print_json({"file": str(path), **outcome, **more, "bundle": reader.bundle.sha256})
        else:
            stored = f"; stored as {film}, for release on the kiosk" if film else ""
            print(f"{printable(path)}: {_in_words(triage, reader.settings.threshold)}{stored}")
    if unreadable == len(paths):
        raise SystemExit(1)


def _in_words(triage: "Triage", threshold: int) -> str:
    if triage.reason is None:
        advice = "refer for sputum" if triage.refer else "do not refer"
        return f"score {triage.score} (threshold {threshold}), {advice}"
    from tbscreen.kiosk.film_wording import REFUSALS

    return f"refused, {triage.reason} ({REFUSALS[triage.reason]})"


def _stored(reader: "XrayReader", film: "Film", card: str) -> tuple["Triage", str]:
    from tbscreen.core.errors import BadInput
    from tbscreen.station import clock
    from tbscreen.station.patients import patient_with_card
    from tbscreen.station.xray_filing import file_film

    with options.chosen_home().open_existing_store() as store:
        patient = patient_with_card(store, card)
        if patient is None:
            raise BadInput(f"No patient has the card {card!r}. Register the patient on the kiosk.")
        name = file_film(store, reader, film, patient).film
    return reader.assess(film, patient.age_in(clock.now().year)), name


def _drawn(triage: "Triage", path: Path) -> str | None:
    from tbscreen.core.durable import write_durably
    from tbscreen.xray.heat_map import as_jpeg, heat_picture

    if not triage.usable:
        return None
    path.parent.mkdir(parents=True, exist_ok=True)
    write_durably(path, as_jpeg(heat_picture(triage)))
    return str(path)
