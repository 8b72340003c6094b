import re
import subprocess
import sys

import pytest

from docs.make_reference import PAGE, PROGRAMS, reference
from tests.support import MADRID, ROOT, refusal
from tests.xray.films import drawn_chest, encoded

HEAVY = {"numpy", "cv2", "onnxruntime", "flask", "sqlite_utils", "sqlalchemy", "torch", "scipy"}


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


def test_the_command_reference_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run: python -m docs.make_reference"


def test_every_link_in_the_docs_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [
        (page, link)
        for page in pages
        for link in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text())
    ]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    ("module", "arguments"),
    [
        ("tbscreen.cli", ["--help"]),
        ("tbscreen_export", ["--help"]),
        ("tbscreen_lab", ["--help"]),
        ("tbscreen.cli", ["decide", MADRID / "test-subjects.csv"]),
    ],
)
def test_light_commands_import_nothing_heavy(module, arguments):
    code = f"import sys, {module}.main as m; m.main(standalone_mode=False); print(*sys.modules)"
    loaded = set(python(code, *arguments).stdout.splitlines()[-1].split())
    assert "click" in loaded
    assert loaded & HEAVY == set()


@pytest.mark.parametrize(
    ("command", "used"),
    [("detect", {"numpy", "cv2", "onnxruntime"}), ("xray", {"numpy"})],
)
def test_reading_a_picture_imports_only_its_own_libraries(tmp_path, command, used):
    (tmp_path / "a.png").write_bytes(encoded(drawn_chest()))
    code = "import sys, tbscreen.cli.main as m; m.main(standalone_mode=False); print(*sys.modules)"
    loaded = set(python(code, command, tmp_path, "--json").stdout.splitlines()[-1].split())
    assert loaded & {*HEAVY, "pydicom"} == used


def test_a_terminal_without_a_names_letters_still_gets_the_result(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (tmp_path / "t.csv").write_bytes("subject,patches,bacilli\nZoé,1376,40".encode())
    result = python("from tbscreen.cli.main import main; main()", "decide", tmp_path / "t.csv")
    assert result.stdout.splitlines()[1].split()[:2] == ["Zo?", "positive"]


def test_a_missing_extra_says_what_to_install():
    code = "import sys; sys.modules['scipy'] = None; from tbscreen_export.main import main; main()"
    result = python(code, "calibrate", MADRID / "training-subjects.csv")
    assert result.returncode == 1
    assert result.stderr.endswith("pip install '.[export]'\n")


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_an_unknown_command_is_refused_in_one_line(program):
    assert "--help" in refusal(program, "sceen")
    assert "--help" in refusal(program, "--jsno")


def test_loading_a_model_starts_no_telemetry(tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    code = "import os, tbscreen as t; t.load_detector(); print(os.getenv('ORT_DISABLE_TELEMETRY'))"
    assert python(code).stdout == "1\n"
    assert list(tmp_path.iterdir()) == []  # where it would keep its device ID
