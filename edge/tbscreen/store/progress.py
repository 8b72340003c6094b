"""How long work reports its progress, without knowing who is watching."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Track(Protocol):
    def __call__(
        self, items: Iterable[Item], title: str, total: int | None = None
    ) -> Iterable[Item]:
        """Pass `items` through."""


def untracked(items: Iterable[Item], title: str, total: int | None = None) -> Iterable[Item]:
    return items
