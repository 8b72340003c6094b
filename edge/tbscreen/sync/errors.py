"""Why a sync failed. The lab sends only the code; the words are the station's own."""

from tbscreen.core.errors import TbscreenError


class SyncError(TbscreenError):
    code = "sync-failed"
    words = "The lab could not use what was sent. Update the software at the station and the lab."
    http_status = 400

    def __init__(self, message: str = "") -> None:
        super().__init__(message or self.words)


class LinkDown(SyncError):
    """The only failure that trying again at once may cure."""

    code = "link-down"

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"Cannot reach the lab ({cause}). Nothing is lost. Try again later, or use a USB stick."
        )
        self.cause = cause


class NotEnrolled(SyncError):
    code = "not-enrolled"
    words = (
        "This station is not enrolled. Ask the lab for a code, then run: tbscreen enrol URL CODE"
    )


class BadAddress(SyncError):
    code = "bad-address"


class BadCertificate(SyncError):
    code = "bad-certificate"


class Malformed(SyncError):
    code = "malformed"


class TooLarge(SyncError):
    code = "too-large"
    words = "A message is over the size limit. Update the software at the station and the lab."
    http_status = 413


class BadSignature(SyncError):
    code = "bad-signature"
    words = "A message's signature does not match. Send it again."
    http_status = 401


class WrongRecipient(SyncError):
    code = "wrong-recipient"
    words = (
        "This is not the lab that the station enrolled with. Ask it for a code, and enrol again."
    )
    http_status = 401


class UnknownStation(SyncError):
    code = "unknown-station"
    words = "The lab does not know this station. Ask it for a code, and enrol again."
    http_status = 401


class Revoked(SyncError):
    code = "revoked"
    words = "The lab has revoked this station. Ask it for a new code, and enrol again."
    http_status = 403


class BadCode(SyncError):
    code = "bad-code"
    words = "That code is wrong, used or out of date. Check it, or ask the lab for a new one."
    http_status = 403


class AlreadyEnrolled(SyncError):
    code = "already-enrolled"
    words = (
        "The lab knows this station's records under another name. "
        "Ask it for a code in that name, or start this clinic from an empty data folder."
    )
    http_status = 409


LAB_REFUSALS = {
    refusal.code: refusal
    for refusal in (
        Malformed,
        TooLarge,
        BadSignature,
        WrongRecipient,
        UnknownStation,
        Revoked,
        BadCode,
        AlreadyEnrolled,
    )
}
