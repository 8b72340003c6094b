"""Options that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from tbscreen.station.home import Home

PATH = click.Path(path_type=Path)


class Share(click.types.FloatParamType):
    """A number from 0 to 1. click's FloatRange would let nan through."""

    name = "0..1"

    def __init__(self, open_ends: bool = False) -> None:
        self._open_ends = open_ends

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        share: float = super().convert(value, param, ctx)
        if not (0 < share < 1 if self._open_ends else 0 <= share <= 1):
            self.fail(f"{value} does not lie between 0 and 1.", param, ctx)
        return share


def _remember(context: click.Context, parameter: click.Parameter, value: Any) -> None:
    # Kept on the shared context, so the option works before or after the command's name.
    if value:
        context.meta[f"tbscreen.{parameter.name}"] = value


data_option = click.option(
    "--data",
    type=PATH,
    metavar="DIR",
    expose_value=False,
    callback=_remember,
    help="The station's folder. Default: TBSCREEN_DATA, or this user's data folder.",
)
json_option = click.option(
    "--json",
    is_flag=True,
    expose_value=False,
    callback=_remember,
    help="Print JSON Lines and nothing else.",
)
um_per_px_option = click.option(
    "--um-per-px", type=float, help="Pixel size in micrometres. Overrides the microscope profile."
)
bundle_option = click.option(
    "--bundle",
    metavar="NAME_OR_FILE",
    help="A bundle file, or auramine or zn. Default: the installed bundle, else auramine.",
)


def chosen_home() -> "Home":
    from tbscreen.station.home import Home

    return Home.at(click.get_current_context().meta.get("tbscreen.data"))


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("tbscreen.json"))
