"""Helpers that several test folders use."""

import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

ROOT = Path(__file__).parent.parent
MADRID = ROOT / "tests" / "data" / "madrid"
PUBLIC_DATA = Path(os.environ.get("TBSCREEN_PUBLIC_DATA", ROOT.parent / "shared" / "data"))


def public_data(relative):
    """A path in the public data folder, which is not part of the project; skips if absent."""
    path = PUBLIC_DATA / relative
    if not path.exists():
        pytest.skip(f"needs the public data's {relative}; set TBSCREEN_PUBLIC_DATA")
    return path


def run(program, *arguments):
    """Run a command in this process. A traceback fails the test."""
    return CliRunner().invoke(program, [str(word) for word in arguments], catch_exceptions=False)


def json_lines(program, *arguments):
    result = run(program, *arguments, "--json")
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def refusal(program, *arguments):
    """The one line with which a command refuses bad input."""
    result = run(program, *arguments)
    assert result.exit_code != 0, result.output
    (line,) = result.stderr.splitlines()
    return line
