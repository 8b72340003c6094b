"""Make docs/images from a day on the simulated microscope. Run: python -m docs.make_screenshots"""

import io
import os
import tempfile
from pathlib import Path
from unittest.mock import patch

from PIL import Image

from tbscreen.station.home import Home
from tests.kiosk import rig
from tests.kiosk.day import Day

IMAGES = Path(__file__).parent / "images"
SCREENS = ("home", "scan", "review", "release")


def main():
    def keep(name):
        if name in SCREENS:
            # The live view blurs while the slide moves; the sharpest makes the largest file.
            shots = [page.screenshot() for _ in range(12 if name == "scan" else 1)]
            picture = Image.open(io.BytesIO(max(shots, key=len))).convert("RGB")
            few_colours = picture.quantize(
                256, Image.Quantize.MAXCOVERAGE, 2, dither=Image.Dither.NONE
            )
            few_colours.save(IMAGES / f"{name}.png", optimize=True)

    IMAGES.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, TBSCREEN_USB=folder),
        patch("tbscreen.station.clock.set_clock"),
        rig.running_app(Home(Path(folder) / "station")) as app,
        rig.served(app) as address,
        rig.chromium() as browser,
        rig.touchscreen(browser, address) as page,
    ):
        print(f"A negative slide took {Day(page, keep).whole()} taps.")


if __name__ == "__main__":
    main()
