"""Stain batches and their two control slides."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import count

from tbscreen.bundle.manifest import Stain
from tbscreen.core.clinic_records import StainBatch
from tbscreen.core.grading import Grade
from tbscreen.station.anonymity import without_names
from tbscreen.station.entry import Refused, tidy
from tbscreen.station.users import User, require_supervisor
from tbscreen.store import register
from tbscreen.store.database import Store

AURAMINE_LASTS = timedelta(hours=24)
_RECENT_BATCHES = 6


def batch_named(store: Store, name: str) -> StainBatch:
    if not (versions := store.bodies(StainBatch, name)):
        raise Refused("There is no such stain batch. Choose one from the list.")
    return versions[-1]


def start_batch(
    store: Store,
    user: User,
    stain: Stain,
    lots: str,
    stained_at: datetime,
    specimens: Iterable[str] = (),
) -> StainBatch:
    """Begin a batch, with any registered specimens that were stained in it."""
    if not (lots := tidy(lots)):
        raise Refused("The reagent lots are missing. Type them from the bottles.")
    with store.transaction():
        names = (f"B{stained_at:%y%m%d}-{number}" for number in count(1))
        name = next(name for name in names if not store.bodies(StainBatch, name))
        batch = StainBatch(name, stain, lots, stained_at.isoformat(timespec="seconds"), user.name)
        store.append(name, batch)
        for found in filter(None, (register.standing(store, one) for one in specimens)):
            store.append(found[0].specimen, replace(found[0], batch=name))
    return batch


def record_controls(
    store: Store,
    user: User,
    name: str,
    positive: Grade | None,
    negative: Grade | None,
    reason: str = "",
) -> StainBatch:
    """Enter the controls as read. Changing one that was entered takes a supervisor and a reason."""
    with store.transaction():
        before = batch_named(store, name)
        pairs = [(before.positive_control, positive), (before.negative_control, negative)]
        if all(old == new for old, new in pairs):
            return before
        if any(old not in (None, new) for old, new in pairs):
            require_supervisor(user)
            if not tidy(reason):
                raise Refused("A reason is needed. Choose or type one.")
        batch = replace(
            before,
            positive_control=positive,
            negative_control=negative,
            read_by=user.name,
            reason=without_names(store, tidy(reason)),
        )
        store.append(name, batch)
    return batch


def recent_batches(store: Store) -> list[StainBatch]:
    return register.newest_batches(store, _RECENT_BATCHES)


def batch_of_day(store: Store, day: date) -> StainBatch | None:
    """The newest batch stained on `day`, whatever its controls showed."""
    return next((one for one in recent_batches(store) if stained_on(one) == day), None)


def stained_on(batch: StainBatch) -> date:
    return datetime.fromisoformat(batch.stained_at).date()


def has_faded(batch: StainBatch, read_at: datetime) -> bool:
    age = read_at - datetime.fromisoformat(batch.stained_at)
    return batch.stain == "auramine" and age > AURAMINE_LASTS
