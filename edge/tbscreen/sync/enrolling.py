"""Joining a lab with a one-time code: over a link, or from an invitation on a USB stick."""

import hmac
import secrets
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tbscreen.core.errors import BadInput
from tbscreen.sync import names
from tbscreen.sync.errors import BadCode
from tbscreen.sync.ledger import Comparison, Enrolment, Ledger
from tbscreen.sync.wire import Enrol, Hash, Line

if TYPE_CHECKING:  # the lab imports this module, and has no use for a station's store
    from tbscreen.store.database import Store

INVITATION_SUFFIX = ".invitation"

_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"  # Crockford's: no letters that look like digits
_CODE_LENGTH = 16  # 80 bits, so guessing needs no rate limit
_LOOK_ALIKES = str.maketrans("OIL", "011")
_MAX_INVITATION_BYTES = 4096


class Invitation(msgspec.Struct, frozen=True):
    name: Line
    lab_key: Hash
    code: Line


def new_code() -> str:
    return plain_code("".join(secrets.choice(_ALPHABET) for _ in range(_CODE_LENGTH)))


def plain_code(typed: str) -> str:
    """The code as the lab printed it, however it was cased and spaced."""
    code = "".join(filter(str.isalnum, typed.upper())).translate(_LOOK_ALIKES)
    if len(code) != _CODE_LENGTH or not set(code) <= set(_ALPHABET):
        raise BadCode("A code has 16 letters and digits. Check it against the one from the lab.")
    return "-".join(code[first : first + 4] for first in range(0, _CODE_LENGTH, 4))


def proposed_enrolment(ledger: Ledger, invitation: Invitation) -> Enrolment:
    """The key follows from the code, so a try whose answer was lost can be repeated."""
    code = plain_code(invitation.code)
    with ledger.store.transaction():
        secret = ledger.read("secret", bytes) or secrets.token_bytes()
        ledger.write("secret", secret)
    seed = hmac.digest(secret, code.encode(), "sha256")
    return Enrolment(invitation.name, "", invitation.lab_key, seed, code)


def enrol_message(store: "Store", enrolment: Enrolment) -> Enrol:
    first = store.db.execute("SELECT hash FROM records WHERE seq = 1").fetchone()
    return Enrol(enrolment.code, store.station, first[0] if first else "", enrolment.certificate)


def adopt(ledger: Ledger, enrolment: Enrolment) -> None:
    with ledger.store.transaction():
        before = ledger.enrolment()
        if before and before.lab_key != enrolment.lab_key:
            # Agreeing to share names with one lab is not agreeing to share them with another.
            names.set_sharing(ledger.store, False, "")
            ledger.write("comparison", Comparison())
        ledger.write("enrolment", enrolment)
        ledger.write("failure", None)


def enrol_from_file(ledger: Ledger, path: Path) -> Enrolment:
    """The lab learns of it from the first USB file."""
    with path.open("rb") as file:
        content = file.read(_MAX_INVITATION_BYTES)
    try:
        invitation = msgspec.json.decode(content.decode("utf-8-sig"), type=Invitation)
        enrolment = proposed_enrolment(ledger, invitation)
        enrolment.lab.to_curve25519_public_key()
    except (ValueError, RuntimeError):
        raise BadInput(f"{path} is not an invitation. Ask the lab for a new one.") from None
    adopt(ledger, enrolment)
    return enrolment
