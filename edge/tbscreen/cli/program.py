"""What the three programs share: finding their commands, and turning errors into one line."""

import errno
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from tbscreen.cli.output import printable
from tbscreen.core.errors import TbscreenError

_EXTRAS = {
    "xray": {"ai_edge_litert", "pydicom"},
    "export": {"sklearn", "skl2onnx", "scipy", "matplotlib", "onnx"},
    "nets": {"torch", "safetensors", "huggingface_hub"},
    "lab": {"sqlalchemy", "alembic", "psycopg"},
}
_EXTRA_NOTES = {"export": " (training a network needs nets, which includes it)"}
_REMEDIES = {
    errno.ENOSPC: "Free some space and try again.",
    errno.EDQUOT: "Free some space and try again.",
    errno.EFBIG: "Free some space and try again.",
    errno.EACCES: "Use a place that this user may read and write.",
    errno.EROFS: "Use a place that can be written.",
    errno.EADDRINUSE: "Stop the program that uses it, or choose another port.",
}


class Program(click.Group):
    """A group whose commands are the modules of `package`, each exposing `command`.

    `--help` imports them all, so they import their libraries inside the command's function.
    """

    def __init__(self, *args: Any, package: str, **kwargs: Any) -> None:
        kwargs["context_settings"] = {"help_option_names": ["-h", "--help"], "show_default": True}
        super().__init__(*args, **kwargs)
        self._package = package

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self._package).__path__)
        return sorted(module.name.replace("_", "-") for module in modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{self._package}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def main(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # a terminal may lack µ, or a name's letters
        return super().main(*args, **kwargs)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _usage_in_one_line(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _usage_in_one_line(ctx):
                return super().invoke(ctx)
        except TbscreenError as error:
            _fail(str(error))
        except ModuleNotFoundError as error:
            _fail(_missing_extra(error))
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except OSError as error:
            place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
            remedy = _REMEDIES.get(error.errno or 0, "Check the path and try again.")
            _fail(f"{place}{error.strerror or error}. {remedy}")
        except MemoryError:
            _fail("Out of memory. Close other programs, or give smaller files.")
        except KeyboardInterrupt:
            _fail("Stopped. Everything stored so far is kept.", status=130)


@contextmanager
def _usage_in_one_line(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        _fail(f"{error.format_message()} See: {(error.ctx or ctx).command_path} --help", status=2)


def _missing_extra(error: ModuleNotFoundError) -> str:
    package = (error.name or "").partition(".")[0]
    for extra, packages in _EXTRAS.items():
        if package in packages:
            return (
                f"This needs the {extra} extra{_EXTRA_NOTES.get(extra, '')}. Install tbscreen "
                f"again with it, as in: pip install '.[{extra}]'"
            )
    raise error


def _fail(message: str, status: int = 1) -> None:
    click.echo(f"Error: {printable(' '.join(message.splitlines()))}", err=True)
    sys.exit(status)
