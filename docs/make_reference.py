"""Write docs/commands.md from the programs' own help: python -m docs.make_reference"""

from collections.abc import Iterator
from pathlib import Path

import click

from tbscreen.cli.main import main as station
from tbscreen_export.main import main as workstation
from tbscreen_lab.main import main as lab

PAGE = Path(__file__).with_name("commands.md")
PROGRAMS = {"tbscreen": station, "tbscreen-export": workstation, "tbscreen-lab": lab}


def reference() -> str:
    parts = ["# Command reference\n\nMade from `--help` by `python -m docs.make_reference`.\n"]
    for name, program in PROGRAMS.items():
        parts += _sections(click.Context(program, info_name=name, **_settings(program)))
    return "\n".join(parts)


def _settings(program: click.Command) -> dict[str, object]:
    return {**program.context_settings, "terminal_width": 100, "max_content_width": 100}


def _sections(context: click.Context) -> Iterator[str]:
    level = "###" if context.parent else "##"
    yield f"{level} {context.command_path}\n\n```\n{context.get_help()}\n```\n"
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            if (command := group.get_command(context, name)) and not command.hidden:
                yield from _sections(click.Context(command, context, name))


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
