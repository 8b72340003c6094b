from pathlib import Path

import click

from tbscreen.cli import options

_SLIDES = {"simulated-positive": 8.0, "simulated-negative": 0.0}  # bacilli per mm²


@click.command("demo")
@click.option("--out", type=options.PATH, default="tbscreen-demo", help="Folder for the pictures.")
@click.option("--seed", type=click.IntRange(min=0), default=2027, help="Picks the two slides.")
@options.json_option
def command(out: Path, seed: int) -> None:
    """Screen a simulated positive and negative slide. The station's store is not touched.

    Example: tbscreen demo --out pictures
    """
    import tempfile

    from tbscreen import load_detector
    from tbscreen.cli.output import print_json, with_progress
    from tbscreen.cli.slides import print_slide, slide_line
    from tbscreen.simulate.optics import Optics
    from tbscreen.simulate.render import render, scan_positions
    from tbscreen.simulate.smear import Smear
    from tbscreen.station.home import Home
    from tbscreen.station.result_picture import result_picture
    from tbscreen.station.screening import Screening

    optics = Optics()
    detector = load_detector("auramine", optics.um_per_px)
    width_um, height_um = optics.field_um
    length = round(detector.bundle.smear.rule.scale.length_um2 / (width_um * height_um))
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, Home.at(folder).open_store() as store:
        for number, (specimen, bacilli_per_mm2) in enumerate(_SLIDES.items()):
            smear = Smear(seed + number, bacilli_per_mm2)
            screening = Screening.start(store, detector, specimen, camera="simulated")
            for x_um, y_um in with_progress(scan_positions(smear, optics), specimen, length):
                screening.add_frame(render(smear, optics, x_um, y_um).frame, "simulated")
                if screening.complete:
                    break
            scan, picture = screening.finish(), out / f"{specimen}.png"
            picture.write_bytes(result_picture(store, scan))
            if options.wants_json():
                print_json({**slide_line(scan), "picture": str(picture)})
            else:
                print_slide(scan)
                print(f"  Picture: {picture}\n")
