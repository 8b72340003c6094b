import io
import re

import pytest
from babel.messages.pofile import read_po
from flask import g

from tbscreen.kiosk.language import LOCALE_FOLDER, translations
from tests.kiosk.messages import untranslated

pytestmark = pytest.mark.parametrize("language", ["fr", "es"])


def test_every_message_is_translated(language):
    assert untranslated(language) == {}, f"see: python -m tests.kiosk.messages {language}"


def test_a_translation_has_the_blanks_of_its_message(language):
    def blanks(text):
        return sorted(re.findall(r"%(?:\(\w+\)[.\d]*\w|.?)", text))

    pairs = translations(language).items()
    assert [english for english, other in pairs if blanks(english) != blanks(other)] == []


def test_no_two_catalogues_give_one_message_two_meanings(language):
    for path in (LOCALE_FOLDER / language).glob("*.po"):
        entries = (one for one in read_po(io.BytesIO(path.read_bytes())) if one.id)
        assert [one.id for one in entries if translations(language)[one.id] != one.string] == []


def test_a_constant_in_a_template_follows_the_language(app, language):
    template = app.jinja_env.from_string('{{ "negative"|label }} {{ 1.5|decimal }}')
    with app.app_context():
        assert template.render() == "Negative 1.5"
        g.language = language
        assert template.render() == {"fr": "Négatif 1,5", "es": "Negativo 1,5"}[language]


def test_each_catalogue_says_that_a_model_made_it(language):
    catalogues = list((LOCALE_FOLDER / language).glob("*.po"))
    assert catalogues
    assert [path.name for path in catalogues if "model-made" not in path.read_text("utf-8")] == []
