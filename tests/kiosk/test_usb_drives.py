"""USB drives as people bring them, and files far larger than they should be."""

import os
import resource
import subprocess
import sys

import pytest

from tbscreen.bundle.trust import BUILTIN_FOLDER
from tbscreen.devices.profile import find_profile
from tbscreen.kiosk.app import MAX_REQUEST_BYTES
from tbscreen.station import space
from tbscreen.station.backup import back_up, recovery_code
from tbscreen.station.entry import Refused
from tbscreen.station.restoring import restore
from tests.deploy.test_update import KEY, WHEEL, write_kit
from tests.kiosk import rig
from tests.support import ROOT
from tests.xray.films import drawn_chest, encoded

LATIN_1 = os.fsdecode("été".encode("latin-1"))
MEMORY_BYTES = 2**30


@pytest.fixture
def folder(usb):
    """A folder with accents, on a drive that Windows and a Mac have both used."""
    for litter in ("$RECYCLE.BIN", "__MACOSX", ".Trashes", "System Volume Information"):
        (usb / litter).mkdir()
        for name in ("microscope.toml", "tbscreen-old.backup", "old.zip", "old.png"):
            (usb / litter / name).touch()
            (usb / f"._{name}").touch()
    (folder := usb / "Laboratoire [été] 2027").mkdir()
    (folder / "Thumbs.db").touch()
    return folder


def test_a_profile_is_found_in_any_letter_case_among_litter(client, home, folder):
    (folder / "MICROSCOPE.TOML").write_text(
        "um_per_px = 0.3\r\n[Stage]\r\nrow_um = 70", "utf-8-sig"
    )
    client.submit("/microscope/", usb="1")
    client.submit("/microscope/pixel-size", um_per_px="0.3")
    assert find_profile(home.folder).stage.row_um == 70


def test_a_backup_is_found_among_litter(client, home, folder):
    backup = back_up(home, folder)
    assert client.get("/backup/restore").text.count("<option") == 1
    assert "Restored" in client.submit("/backup/restore", file=backup).text


def test_names_in_another_encoding_are_listed_and_open(client, desk, folder):
    (folder / f"{LATIN_1}.zip").write_bytes((BUILTIN_FOLDER / "zn.zip").read_bytes())
    (folder / f"{LATIN_1}.png").write_bytes(encoded(drawn_chest()))
    shown, patient = rf"{folder}/\udce9t\udce9", desk.patient()
    assert f"{shown}.zip" in client.get("/models").text
    assert "now in use" in client.submit("/models/install", file=f"{shown}.zip").text
    assert client.get(f"/xray/new/{patient}").text.count("/check?") == 1
    assert "Is this the patient's film" in client.words(
        f"/xray/new/{patient}/check?file={shown}.png"
    )


def test_a_request_over_the_limit_is_refused(client):
    answer = client.submit("/patients/new", name="x" * MAX_REQUEST_BYTES)
    assert (answer.status_code, "too large" in rig.words_of(answer)) == (413, True)


def test_a_backup_that_cannot_fit_on_the_card_is_refused_unread(home, usb, monkeypatch):
    backup = back_up(home, usb)
    monkeypatch.setattr(space, "free_bytes", lambda home: 1000)
    with pytest.raises(Refused, match="larger than the card"):
        restore(home, backup, recovery_code(home))


_OPEN_EACH = """
import sys
from pathlib import Path
from tbscreen.station.entry import Refused
from tbscreen.station.home import Home
from tbscreen.station.kit import open_kit
from tests.kiosk import rig
home, usb, key = Home(Path(sys.argv[1])), Path(sys.argv[2]), sys.argv[3]
for folder in ("long list", "large wheel"):
    try:
        (kit := open_kit(usb / folder, [key])).read(kit.wheels()[0])
    except Refused as error:
        print(error)
with rig.running_app(home) as app:
    (client := app.test_client()).sign_in()
    for url, fields in [
        ("/microscope/", {"usb": 1}),
        ("/models/install", {"file": usb / "model.zip"}),
        ("/backup/restore", {"file": next(usb.glob("*.backup"))}),
    ]:
        print(rig.words_of(client.submit(url, **fields)))
"""


def test_files_larger_than_memory_are_refused_under_a_memory_cap(home, usb):
    (usb / "model.zip").touch()
    (usb / "microscope.toml").touch()
    kits = (
        write_kit(usb / "long list", {}) / "SHA256SUMS",
        write_kit(usb / "large wheel", {}) / WHEEL,
    )
    for path in (*kits, back_up(home, usb), usb / "model.zip", usb / "microscope.toml"):
        os.truncate(path, 2000 if path.suffix == ".backup" else 0)
        os.truncate(path, 2 * MEMORY_BYTES)  # sparse
    said = subprocess.check_output(
        [sys.executable, "-c", _OPEN_EACH, home.folder, usb, bytes(KEY.verify_key).hex()],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES,) * 2),
        cwd=ROOT,
        text=True,
    )
    causes = ["too large", "too large", "is over", "over the limit", "damaged"]
    assert all(cause in line for cause, line in zip(causes, said.splitlines(), strict=True)), said
