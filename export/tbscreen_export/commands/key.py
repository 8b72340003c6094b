import click

from tbscreen.cli import options


@click.command("key")
@options.json_option
def command() -> None:
    """Print the public key with which this workstation signs bundles.

    The private key is made on first use. Back it up, and keep it off the stations.

    Example: tbscreen trust "$(tbscreen-export key)"
    """
    from tbscreen.cli.output import print_json
    from tbscreen_export.signing import public_key, signing_key_path

    if options.wants_json():
        print_json({"key": public_key(), "private_key_file": str(signing_key_path())})
    else:
        print(public_key())
