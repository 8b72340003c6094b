"""What a supervisor should look into."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from tbscreen.reports.drift import DRIFT_MEASURES, EARLIER_MONTHS, RECENT_MONTHS, Drift, drifts
from tbscreen.reports.indicators import SIMULATED
from tbscreen.reports.periods import Period
from tbscreen.reports.recheck import Finding
from tbscreen_lab import totals
from tbscreen_lab.doubts import discredited_since, doubted_since
from tbscreen_lab.supervision_tables import recheck_slides, rechecks
from tbscreen_lab.tables import stations

SILENT_AFTER = timedelta(days=14)
_REMEMBERED = timedelta(days=90)
_CLOCK_TOLERANCE_S = 3600


@dataclass(frozen=True, slots=True)
class Alert:
    station_id: int
    station: str
    drift: Drift
    urgent: bool  # patients' results may be wrong


def alerts(
    connection: sa.Connection, now: datetime, station_ids: Collection[int] | None = None
) -> list[Alert]:
    """The urgent first. A revoked station keeps only those about particular patients."""
    months = Period.month_of(now.date()).with_earlier(EARLIER_MONTHS + RECENT_MONTHS)
    earlier, recent = (
        totals.by_station(connection, part, station_ids, (*DRIFT_MEASURES, SIMULATED))
        for part in (months[:EARLIER_MONTHS], months[EARLIER_MONTHS:])
    )
    errors = _major_errors(connection, now)
    discredited, doubted = (
        find(connection, (now - _REMEMBERED).date(), station_ids)
        for find in (discredited_since, doubted_since)
    )
    query = sa.select(stations).order_by(stations.c.name)
    if station_ids is not None:
        query = query.where(stations.c.id.in_(station_ids))
    found = []
    for station in connection.execute(query).all():
        urgent = list(
            _wrong_results(errors[station.id], discredited[station.id], doubted[station.id])
        )
        upkeep: list[Drift] = []
        if station.revoked_at is None:
            urgent += drifts(recent[station.id], earlier[station.id])
            urgent += _mistakes(station, recent[station.id][SIMULATED], now)
            upkeep += _upkeep(station, now)
        found += [Alert(station.id, station.name, drift, True) for drift in urgent]
        found += [Alert(station.id, station.name, drift, False) for drift in upkeep]
    return sorted(found, key=lambda alert: not alert.urgent)


def _major_errors(connection: sa.Connection, now: datetime) -> Counter[int]:
    major = [finding for finding in Finding if finding.is_major]
    lately = sa.or_(rechecks.c.sent_at.is_(None), rechecks.c.sent_at > now - _REMEMBERED)
    query = (
        sa.select(rechecks.c.station_id, sa.func.count())
        .join_from(recheck_slides, rechecks)
        .where(recheck_slides.c.finding.in_(major), lately)
        .group_by(rechecks.c.station_id)
    )
    return Counter({row.station_id: row[1] for row in connection.execute(query)})


def _wrong_results(
    major_errors: int, discredited: list[str], doubted: list[str]
) -> Iterator[Drift]:
    if major_errors:
        yield Drift(
            "Major error on rechecking",
            f"High false negatives or positives: {major_errors}.",
            "Recall the patients, have the results corrected, and find the cause.",
        )
    if discredited:
        yield Drift(
            "Results rest on a failed control",
            f"A stain control was changed to a failure. Still standing: {', '.join(discredited)}.",
            "Have the station withdraw these results, and stain new smears.",
        )
    if doubted:
        yield Drift(
            "Negatives were scanned again as positive",
            f"Nobody has released the later scan of: {', '.join(doubted)}.",
            "Have the station review the scan, and release the result again.",
        )


def _mistakes(station: sa.Row[*tuple[Any, ...]], simulated: int, now: datetime) -> Iterator[Drift]:
    if simulated:
        yield Drift(
            "Simulated slides were released",
            f"Released from simulated or replayed pictures: {simulated}. They are left out of "
            "the indicators, and are not sent to national systems.",
            "Have the kiosk started with its real camera, and train in practice mode.",
        )
    if station.forked_at and now - station.forked_at < _REMEMBERED:
        yield Drift(
            "Restored from a backup, or cloned",
            f"Two different records carry number {station.forked_seq}; both are kept. "
            f"The last such record arrived on {station.forked_at:%Y-%m-%d}.",
            "Check results marked “same number”. A second device needs an invitation of its own.",
        )


def _upkeep(station: sa.Row[*tuple[Any, ...]], now: datetime) -> Iterator[Drift]:
    heard = station.last_heard_at or station.enrolled_at
    if heard and now - heard > SILENT_AFTER:
        yield Drift(
            "Silent",
            f"Nothing has arrived for {(now - heard).days} days.",
            "Ask the clinic to check its link, or to send its records on a USB stick.",
        )
    if abs(ahead_s := station.clock_ahead_s or 0) > _CLOCK_TOLERANCE_S:
        hours = abs(ahead_s) / 3600
        size = f"{hours / 24:.0f} days" if hours > 48 else f"{hours:.1f} hours"
        yield Drift(
            "Clock is wrong",
            f"It was {size} {'ahead' if ahead_s > 0 else 'behind'} at the last sync.",
            "Have the date set, since results are counted by the station's own dates.",
        )
