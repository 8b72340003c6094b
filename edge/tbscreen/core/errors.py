"""The one kind of error that users see."""


class TbscreenError(Exception):
    """A problem that the user can put right. The message is one line: cause, then remedy.

    `code` is stable, so that the kiosk can translate it and scripts can match it.
    """

    code = "error"


class BadInput(TbscreenError):
    code = "bad-input"
