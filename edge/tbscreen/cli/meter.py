"""A progress bar for work that reports how much is left, and has no items to count."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice

from tbscreen.cli.output import with_progress

_STEPS = 100


@contextmanager
def meter() -> Iterator[Callable[[str, int], None]]:
    """Call it with a title and the amount left, in any unit. A new title starts a new bar."""
    with ExitStack() as stack:
        shown, most, reached = "", 0, 0
        bar: Iterator[int] = iter(())

        def show(title: str, left: int) -> None:
            nonlocal shown, most, reached, bar
            if title != shown:
                stack.close()
                bar = with_progress(range(_STEPS), title, _STEPS)
                stack.enter_context(closing(bar))  # type: ignore[type-var]
                shown, most, reached = title, max(left, 1), next(bar)
            due = (_STEPS - 1) * (most - left) // most
            reached = max(islice(bar, max(due - reached, 0)), default=reached)

        yield show
