"""The kiosk's translatable text. `python -m tests.kiosk.messages fr` lists what French lacks."""

import json
import sys
from functools import cache

from babel.messages.extract import extract_from_file

from tbscreen.kiosk.language import translations
from tbscreen.reports.indicators import INDICATORS, MEASURES
from tests.support import ROOT

SOURCE = ROOT / "edge" / "tbscreen"
KEYWORDS = {"_": None, "N_": None, "Refused": None}


@cache
def messages():
    """Each message, with the name of a file that uses it."""
    titles = [*MEASURES.values(), *(indicator.title for indicator in INDICATORS.values())]
    found = dict.fromkeys(titles, "reports/indicators.py")
    for method, pattern in [
        ("python", "kiosk/**/*.py"),
        ("python", "station/**/*.py"),
        ("jinja2", "kiosk/templates/**/*.html"),
    ]:
        for path in sorted(SOURCE.glob(pattern)):
            extracted = extract_from_file(method, path, KEYWORDS, options={"silent": "false"})
            found |= {text: str(path.relative_to(SOURCE)) for _, text, *_ in extracted}
    return found


def untranslated(language):
    return {text: file for text, file in messages().items() if text not in translations(language)}


if __name__ == "__main__":
    for text, file in untranslated(sys.argv[1]).items():
        print(f'#: {file}\nmsgid {json.dumps(text, ensure_ascii=False)}\nmsgstr ""\n')
