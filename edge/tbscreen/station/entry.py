"""Checking what a person has typed."""

import unicodedata
from collections.abc import Iterable
from typing import TypeVar

from tbscreen.core.errors import BadInput

MAX_TEXT_CHARACTERS = 200

Choice = TypeVar("Choice", bound=str)


class Refused(BadInput):
    """The workflow does not allow this step.

    The message is fixed text with %(name)s blanks, so that the kiosk can translate it.
    """

    code = "refused"

    def __init__(self, message: str, **blanks: object) -> None:
        super().__init__(message % blanks)
        self.message = message
        self.blanks = blanks


def tidy(text: str) -> str:
    """One line of text, without stray spaces or control characters."""
    if len(text) > MAX_TEXT_CHARACTERS:
        raise Refused(
            "That is too long. Use at most %(most)d characters.", most=MAX_TEXT_CHARACTERS
        )
    visible = (" " if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in text)
    return unicodedata.normalize("NFC", " ".join("".join(visible).split()))


def required(name: str) -> str:
    if not (name := tidy(name)):
        raise Refused("The name is missing. Type it and try again.")
    return name


def whole_number(text: str, least: int, most: int) -> int | None:
    """The number typed, or None if nothing was."""
    if not (digits := tidy(text)):
        return None
    if not (digits.isdecimal() and least <= int(digits) <= most):
        raise Refused(
            "“%(typed)s” does not fit. Type a whole number from %(least)d to %(most)d.",
            typed=digits,
            least=least,
            most=most,
        )
    return int(digits)


def one_of(text: str, choices: Iterable[Choice]) -> Choice:
    for choice in choices:
        if choice == text:
            return choice
    raise Refused("A choice is missing. Tap one in each row.")
