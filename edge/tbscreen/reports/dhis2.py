"""A period's counts as a DHIS2 data value set, and what the server's reply means."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import msgspec

from tbscreen.reports.indicators import MEASURES, Counts
from tbscreen.reports.periods import Period

_UID = "[A-Za-z][A-Za-z0-9]{10}"
Uid = Annotated[str, msgspec.Meta(pattern=rf"\A{_UID}\Z")]
# A data element, then optionally a dot and a category option combination.
Operand = Annotated[str, msgspec.Meta(pattern=rf"\A{_UID}(\.{_UID})?\Z")]


class Facility(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    station: str
    org_unit: Uid


class Dhis2Ids(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    data_set: Uid
    elements: Annotated[dict[str, Operand], msgspec.Meta(min_length=1)]  # by name in MEASURES
    facilities: list[Facility]

    def __post_init__(self) -> None:
        if unknown := sorted(self.elements.keys() - MEASURES.keys()):
            raise ValueError(f"there is no count {unknown[0]!r}; use: {', '.join(MEASURES)}")
        if len(set(self.elements.values())) < len(self.elements):
            raise ValueError("two counts are given the same data element")
        if len({station_key(one.station) for one in self.facilities}) < len(self.facilities):
            raise ValueError("a station is listed twice")


def station_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def by_org_unit(
    ids: Dhis2Ids, stations: Mapping[str, Counts]
) -> tuple[dict[str, Counts], list[str]]:
    """Add up the stations of each facility. Also returns the stations that have none."""
    units = {station_key(one.station): one.org_unit for one in ids.facilities}
    totals: defaultdict[str, Counts] = defaultdict(Counter)
    unplaced = []
    for station, counts in stations.items():
        if unit := units.get(station_key(station)):
            totals[unit].update(counts)
        else:
            unplaced.append(station)
    return dict(totals), unplaced


def data_value_set(ids: Dhis2Ids, period: Period, totals: Mapping[str, Counts]) -> dict[str, Any]:
    """`totals` is by organisation unit. Zeros are included, since a correction can make one."""
    values = [
        _cell(unit, operand) | {"value": str(counts[measure])}
        for unit, counts in totals.items()
        for measure, operand in ids.elements.items()
    ]
    return _value_set(ids, period, values)


def deletions(ids: Dhis2Ids, period: Period, unit: str, operands: Iterable[str]) -> dict[str, Any]:
    """By default DHIS2 ignores a zero and keeps the number that was there, which this removes."""
    return _value_set(ids, period, [_cell(unit, one) | {"deleted": True} for one in operands])


def _cell(unit: str, operand: str) -> dict[str, Any]:
    element, _, combination = operand.partition(".")
    cell = {"dataElement": element, "orgUnit": unit}
    return cell | ({"categoryOptionCombo": combination} if combination else {})


def _value_set(ids: Dhis2Ids, period: Period, values: list[dict[str, Any]]) -> dict[str, Any]:
    units = {value["orgUnit"] for value in values}
    only_unit = {"orgUnit": units.pop()} if len(units) == 1 else {}
    return {"dataSet": ids.data_set, "period": str(period), **only_unit, "dataValues": values}


class _Conflict(msgspec.Struct):
    object: str | None = None
    value: str | None = None


class _Reply(msgspec.Struct, rename="camel"):
    status: str = ""
    message: str = ""
    description: str = ""
    import_count: dict[str, int] | None = None
    conflicts: list[_Conflict] = []
    response: "_Reply | None" = None


def import_problems(http_status: int, content: bytes) -> list[str]:
    """What DHIS2 did not store; empty if it holds every value.

    The HTTP status alone does not say: 409 can mean partly stored, and older servers answer 200
    despite conflicts. Nor does `ignored`, which also counts values that were already there.
    """
    try:
        reply = msgspec.json.decode(content, type=_Reply)
    except (msgspec.DecodeError, RecursionError):
        reply = _Reply()
    summary = reply.response or reply
    if summary.conflicts:
        return [": ".join(filter(None, (one.object, one.value))) for one in summary.conflicts]
    answered = summary.import_count is not None and http_status in (200, 201, 409)
    if answered and "ERROR" not in (reply.status, summary.status):
        return []
    return [f"HTTP {http_status}: {summary.description or reply.message or 'no import summary'}"]
