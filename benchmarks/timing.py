"""Wall time and peak memory of a command, as users run it."""

import compileall
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import tbscreen
import tbscreen_export
import tbscreen_lab

PROGRAMS = Path(sys.executable).parent

# A child's peak memory starts from its parent's, so a small process stands between them.
_MEASURE = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
cpu = usage.ru_utime + usage.ru_stime
open(sys.argv[1], "w").write(f"{time.perf_counter() - started} {cpu} {usage.ru_maxrss / 1024}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


def timed(title, program, *arguments, repeats=1, target=""):
    """Print and return the best wall time of a command."""
    _compile_as_pip_would()
    runs = []
    for _ in range(repeats):
        with tempfile.NamedTemporaryFile("r") as figures:
            command = [sys.executable, "-S", "-c", _MEASURE, figures.name, PROGRAMS / program]
            subprocess.run([*command, *map(str, arguments)], check=True, capture_output=True)
            runs.append([float(figure) for figure in figures.read().split()])
    seconds, cpu, megabytes = min(runs)
    print(
        f"{title:<56}{seconds:>6.2f} s (CPU{cpu:>6.2f}){megabytes:>5.0f} MB  {target}", flush=True
    )
    return seconds


@cache
def _compile_as_pip_would():
    for package in (tbscreen, tbscreen_export, tbscreen_lab):
        compileall.compile_dir(Path(package.__file__).parent, quiet=2)
