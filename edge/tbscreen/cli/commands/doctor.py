import click

from tbscreen.cli import options


@click.command("doctor")
@click.option(
    "--camera",
    metavar="sim|replay:DIR|pi|usb",
    help="The camera to try. Default: the one in the microscope profile.",
)
@options.data_option
@options.json_option
def command(camera: str | None) -> None:
    """Check every part of the station, and say how to put each fault right.

    The output holds no patient data. The exit status is 1 if a check fails.

    Example: tbscreen doctor --json > report.jsonl
    """
    from tbscreen.cli.output import print_json, printable, with_progress
    from tbscreen.core.errors import TbscreenError
    from tbscreen.devices.microscope import CameraChoice
    from tbscreen.station import doctor
    from tbscreen.station.finding import LABELS

    choice = CameraChoice.parse(camera) if camera else None
    failed = []
    for finding in doctor.full_check(options.chosen_home(), choice, with_progress):
        label = LABELS[finding.check]
        if options.wants_json():
            print_json(finding.as_line())
        else:
            print(printable(f"{finding.state:8} {label:17} {finding.text}"))
            if finding.remedy:
                print(f"{'':26} {finding.remedy}")
        if finding.state == "failed":
            failed.append(label)
    if failed:
        raise TbscreenError(f"Failed: {', '.join(failed)}. Follow the remedy given for each.")
