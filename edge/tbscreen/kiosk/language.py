"""English, French and Spanish. Every .po file in locale/LANGUAGE is read; none is compiled."""

from functools import cache
from pathlib import Path

from babel.messages.pofile import read_po
from flask import g

from tbscreen.core.errors import TbscreenError
from tbscreen.station.entry import Refused
from tbscreen.station.finding import N_ as N_

LANGUAGES = {"en": "English", "fr": "Français", "es": "Español"}
LOCALE_FOLDER = Path(__file__).parent / "locale"


@cache
def translations(language: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for path in sorted((LOCALE_FOLDER / language).glob("*.po")):
        with path.open("rb") as file:
            found |= {str(m.id): str(m.string) for m in read_po(file) if m.id and m.string}
    return found


def current_language() -> str:
    return str(g.get("language", "en"))


def look_up(message: str) -> str:
    return translations(current_language()).get(message, message)


def _(message: str, **blanks: object) -> str:
    """Translate, then fill the %(name)s blanks. Write a per cent sign as %%."""
    return look_up(message) % blanks


def error_text(error: TbscreenError) -> str:
    """The message's translation, or else that of "error:CODE" followed by the English detail."""
    if isinstance(error, Refused):
        return look_up(error.message) % error.blanks
    known = translations(current_language())
    if str(error) in known:
        return known[str(error)]
    summary = known.get(f"error:{error.code}")
    return f"{summary} ({error})" if summary else str(error)
