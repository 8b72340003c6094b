"""Where an installed station keeps its software, and what it may ask of the system."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tbscreen.bundle.trust import AcceptedKeys
from tbscreen.station.entry import Refused
from tbscreen.station.kit import EDITION, SIGNATURE, Edition, Kit, open_kit
from tbscreen.station.usb import usb_files

UPDATE_UNIT = "tbscreen-update.service"


class Outcome(msgspec.Struct, frozen=True):
    """How the last update ended. The failure is a message of `Refused` with its blanks."""

    failure: str = ""
    blanks: dict[str, str] = {}


@dataclass(frozen=True, slots=True)
class Installation:
    factory: Path = Path("/opt/tbscreen/factory")
    keys: Path = Path("/opt/tbscreen/update-keys")  # out of reach of the station's user
    updates: Path = Path("/var/lib/tbscreen/software")

    @property
    def exists(self) -> bool:
        return self.factory.is_dir()

    @property
    def link(self) -> Path:
        return self.updates / "current"

    @property
    def release(self) -> Path:
        """The software in use."""
        return self.link.resolve() if self.link.exists() else self.factory

    @property
    def outcome_path(self) -> Path:
        return self.updates / "last-update.json"

    def outcome(self) -> Outcome | None:
        if not self.outcome_path.exists():
            return None
        return msgspec.json.decode(self.outcome_path.read_bytes(), type=Outcome)

    def newer_kit(self) -> Kit:
        """The newest kit on a USB drive. An older one could bring back a mended fault."""
        kits, refusal = [], Refused("No update was found. Plug in the USB drive that holds it.")
        for signature in usb_files(SIGNATURE):
            try:
                kit = open_kit(signature.parent, AcceptedKeys(self.keys).owners())
                kits.append((kit.edition.made, kit))
            except Refused as error:
                refusal = error
        if not kits:
            raise refusal
        made, kit = max(kits, key=lambda pair: pair[0])
        if made <= edition_of(self.release).made:
            raise Refused("The station already has this update, or a newer one.")
        return kit


def edition_of(release: Path) -> Edition:
    return msgspec.json.decode((release / EDITION).read_bytes(), type=Edition)


def systemctl(*arguments: str) -> None:
    command = ["systemctl", "--no-ask-password", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Refused(
            "The system refused (%(cause)s). Ask whoever installed the station.",
            cause=" ".join(done.stderr.split()),
        )
