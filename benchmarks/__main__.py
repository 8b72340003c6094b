"""Run every benchmark in turn: python -m benchmarks

Real fields are timed too when TBSCREEN_PUBLIC_DATA names the public data, and the lab runs on
PostgreSQL when TBSCREEN_TEST_POSTGRES holds its URL.
"""

import subprocess
import sys

from tests.support import PUBLIC_DATA

REAL_FIELDS = {
    "detector": ["smear-auramine/negative-slide", "smear-auramine/positive-slide"],
    "zn": ["smear-zn/test"],
}
NAMES = [
    "detector",
    "zn",
    "xray",
    "commands",
    "scanning",
    "kiosk",
    "sync",
    "lab_ingest",
    "lab_pages",
]

failed = []
for name in NAMES:
    print(f"\n== {name}", flush=True)
    folders = [PUBLIC_DATA / folder for folder in REAL_FIELDS.get(name, [])]
    command = [sys.executable, "-m", f"benchmarks.{name}", *(f for f in folders if f.exists())]
    if subprocess.run(command).returncode:
        failed.append(name)
sys.exit(f"Did not finish: {', '.join(failed)}" if failed else 0)
