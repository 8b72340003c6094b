"""Turning wheels into a folder that Python runs from.

The installer runs this before any library is there, so it uses the standard library alone.
"""

import compileall
import io
import re
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path

# Large parts that a station never imports.
_NOT_COMPILED = re.compile(
    r"/(tests?|testing|tools|f2py|distutils|lexers|transformers|quantization|aot|tbscreen_\w+)/"
)


def unpack_wheels(wheels: Iterable[bytes], folder: Path) -> None:
    for wheel in wheels:
        with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
            archive.extractall(folder)
    # The station's user cannot write here, and would otherwise compile at every start.
    compileall.compile_dir(folder, rx=_NOT_COMPILED, quiet=2, workers=0)


if __name__ == "__main__":
    unpack_wheels((Path(name).read_bytes() for name in sys.argv[2:]), Path(sys.argv[1]))
