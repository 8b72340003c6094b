from pathlib import Path
from typing import TYPE_CHECKING

import click

from tbscreen.cli import options

if TYPE_CHECKING:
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
    from tbscreen.xray.reader import XrayReader
    from tbscreen.xray.refusal import FilmRefusal

    paths = films_among(images)
    if patient is not None and (len(paths) > 1 or age is not None):
        raise click.UsageError("--patient takes one film, and the age from the register.")
    reader = XrayReader(options.chosen_home().open_bundle(bundle, role="xray"))
    unreadable = 0
    for number, path in enumerate(with_progress(paths, "Films", len(paths)), 1):
        triage, film = (
            (reader.read(path, age), None) if patient is None else _stored(reader, path, patient)
        )
        if triage.reason is FilmRefusal.UNREADABLE:
            warn(f"{path} is not a whole DICOM, PNG or JPEG file. Export or copy it again.")
            unreadable += 1
        drawn = _drawn(triage, heat_maps / f"{number}-{path.stem}.jpg") if heat_maps else None
        if options.wants_json():
            outcome = {
                name: getattr(triage, name) for name in ("usable", "reason", "score", "refer")
            }
            more = {"threshold": reader.settings.threshold, "heat_map": drawn, "film": film}
            print_json({"file": str(path), **outcome, **more, "bundle": reader.bundle.sha256})
        else:
            advice = "refer for sputum" if triage.refer else "do not refer"
            said = (
                f"score {triage.score}, {advice}" if triage.usable else f"refused, {triage.reason}"
            )
            print(
                f"{printable(path)}: {said}"
                + (f"; stored as {film}, not yet released" if film else "")
            )
    if unreadable == len(paths):
        raise SystemExit(1)


def _stored(reader: "XrayReader", path: Path, card: str) -> tuple["Triage", str | None]:
    from tbscreen.core.errors import BadInput
    from tbscreen.station import clock
    from tbscreen.station.patients import patient_with_card
    from tbscreen.station.xray_filing import file_film
    from tbscreen.xray.intake import open_film
    from tbscreen.xray.reader import Triage
    from tbscreen.xray.refusal import FilmRefused

    with options.chosen_home().open_store() as store:
        patient = patient_with_card(store, card)
        if patient is None:
            raise BadInput(f"No patient has the card {card!r}. Register the patient on the kiosk.")
        try:
            film = open_film(path)
        except FilmRefused as refusal:
            return Triage(refusal.reason), None
        name = file_film(store, reader, film, patient).film
    return reader.assess(film, patient.age_in(clock.now().year)), name


def _drawn(triage: "Triage", path: Path) -> str | None:
    from tbscreen.xray.heat_map import as_jpeg, heat_picture

    if not triage.usable:
        return None
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_jpeg(heat_picture(triage)))
    return str(path)
