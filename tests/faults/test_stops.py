"""Kills and power cuts. TBSCREEN_FAULTS=full runs 200 and 50 of them in the daily activities."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.faults.activities import DAILY, UPKEEP
from tests.support import ROOT

FULL = os.environ.get("TBSCREEN_FAULTS") == "full"
NAMES = [activity.__name__ for activity in DAILY + UPKEEP]

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler"
)


def trials(way, folder, names, each):
    stopper, source = folder / "stopper.so", Path(__file__).with_name("stopper.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", stopper, source], check=True)
    orders = [f"{name}:{each}" for name in names]
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.faults.trials", way, folder, *orders],
        env={**os.environ, "LD_PRELOAD": str(stopper)},
        cwd=ROOT,
    )
    lines = [json.loads(line) for line in printed.splitlines()]
    assert len(lines) == len(names) * each
    assert sum(line["interrupted"] for line in lines) >= 0.8 * len(lines)
    return [line for line in lines if line["fault"]]


def test_a_kill_at_any_point_loses_nothing_that_was_acknowledged(tmp_path):
    assert trials("kill", tmp_path, NAMES, 40 if FULL else 4) == []


@pytest.mark.system
def test_a_power_cut_at_any_point_loses_nothing_that_was_acknowledged(tmp_path):
    assert trials("cut", tmp_path, NAMES, 10 if FULL else 4) == []


@pytest.mark.system
def test_the_power_cuts_catch_a_program_that_does_not_flush(tmp_path):
    assert len(trials("cut", tmp_path, ["Careless"], 4)) >= 3
