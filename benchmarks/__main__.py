"""Run every benchmark in turn, or those named: python -m benchmarks [NAME...]

Real pictures are used too when TBSCREEN_PUBLIC_DATA names the public data, and the lab runs on
PostgreSQL when TBSCREEN_TEST_POSTGRES holds its URL.
"""

import subprocess
import sys
from pathlib import Path

from tests.support import PUBLIC_DATA

REAL_PICTURES = {
    "detector": ["smear-auramine/negative-slide", "smear-auramine/positive-slide"],
    "detector_accuracy": ["."],
    "zn": ["smear-zn/test"],
}
# The other modules here are parts of these.
NAMES = [
    path.stem
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))
    if '__name__ == "__main__"' in path.read_text(encoding="utf-8")
]

failed = []
for name in sys.argv[1:] or NAMES:
    print(f"\n== {name}", flush=True)
    folders = [PUBLIC_DATA / folder for folder in REAL_PICTURES.get(name, [])]
    command = [sys.executable, "-m", f"benchmarks.{name}", *(f for f in folders if f.exists())]
    if subprocess.run(command).returncode:
        failed.append(name)
sys.exit(f"Did not finish: {', '.join(failed)}" if failed else 0)
