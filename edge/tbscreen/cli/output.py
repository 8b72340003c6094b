"""Printing for programs and for people."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tbscreen.cli.options import wants_json

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")

# Users' text must not move the cursor or recolour the terminal.
_CONTROL_CHARACTERS = dict.fromkeys([*range(32), *range(127, 160)], " ")


def print_json(line: Mapping[str, Any]) -> None:
    print(json.dumps(line, allow_nan=False))


def printable(value: object) -> str:
    return str(value).translate(_CONTROL_CHARACTERS).encode(errors="replace").decode()


def warn(problem: object) -> None:
    """Report something that the command goes on without."""
    print(printable(problem), file=sys.stderr)


def print_table(headings: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Plain aligned columns; a styled table takes minutes over a whole register."""
    lines = [[_cell(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, tuple):
        return " to ".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else printable(value)


def print_lines(keys: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Rows as JSON Lines or as a table, whichever was asked for."""
    if wants_json():
        for row in rows:
            print_json(dict(zip(keys, row, strict=True)))
    else:
        print_table(keys, rows)


def with_progress(items: Iterable[Item], title: str, total: int | None = None) -> Iterator[Item]:
    """Pass `items` through, with a progress bar when standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    with _bar(counted=True) as progress:
        if context := click.get_current_context(silent=True):
            # An error in the caller leaves this generator open, and the bar would cover its line.
            context.call_on_close(progress.stop)
        yield from progress.track(items, total=total, description=printable(title))


@contextmanager
def meter() -> Iterator[Callable[[str, int], None]]:
    """For work with no items to count: call it with a title and the amount left, in any unit."""
    if not sys.stderr.isatty():
        yield lambda _title, _left: None
        return
    with _bar(counted=False) as progress:
        task, at_first = progress.add_task("", total=None), dict[str, int]()

        def show(title: str, left: int) -> None:
            total = at_first.setdefault(title, max(left, 1))
            progress.update(task, description=printable(title), total=total, completed=total - left)

        yield show


def _bar(*, counted: bool) -> "Progress":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TextColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        *Progress.get_default_columns()[1:],
        *([MofNCompleteColumn()] if counted else []),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
