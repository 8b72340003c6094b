"""What the pages share: reading the address's parameters, and paging."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import sqlalchemy as sa
from flask import abort, current_app, g, redirect, request, url_for
from werkzeug.wrappers import Response

from tbscreen.reports.periods import Period
from tbscreen_lab.listing import Selection
from tbscreen_lab.tables import now

PAGE_ROWS = 50
LARGEST_ID = 2**31 - 1
ID = f"int(max={LARGEST_ID})"


def engine() -> sa.Engine:
    found: sa.Engine = current_app.extensions["engine"]
    return found


def go(endpoint: str, **values: Any) -> Response:
    return redirect(url_for(f"lab.{endpoint}", **values), 303)


def on_refusal_return_to(endpoint: str, **values: Any) -> None:
    """Have a refusal of this request shown at the top of that page."""
    g.return_to = go(endpoint, **values)


def number_given(name: str, most: int = LARGEST_ID) -> int | None:
    if not (text := request.values.get(name, "").strip()):
        return None
    if not (text.isdecimal() and len(text) < 20 and int(text) <= most):
        abort(400, f"The {name} must be a whole number.")
    return int(text)


def selection_given() -> Selection:
    period = request.values.get("period")
    return Selection(number_given("station"), Period.parse(period) if period else None)


def this_quarter() -> Period:
    return Period.quarter_of(now().date())


def periods_offered(chosen: Period | None = None) -> dict[str, list[Period]]:
    """For a menu, newest first."""
    offered = {*this_quarter().with_earlier(20), *Period.month_of(now().date()).with_earlier(24)}
    ordered = sorted(offered | ({chosen} if chosen else set()), reverse=True)
    return {
        "Quarters": [period for period in ordered if period.months == 3],
        "Months": [period for period in ordered if period.months == 1],
    }


def period_text(period: Period | str) -> str:
    period = Period.parse(period) if isinstance(period, str) else period
    if period.months == 3:
        return f"{period.year} {str(period)[4:]}"
    return f"{period.first_day:%b %Y}"


def ago(moment: datetime) -> str:
    seconds = (now() - moment).total_seconds()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if (count := int(seconds // length)) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "just now"


def same_page(**changes: Any) -> str:
    """This page's address with some parameters changed."""
    return f"{request.path}?{urlencode(request.args.to_dict() | changes)}"


@dataclass(frozen=True, slots=True)
class Paging:
    total: int
    start: int

    @classmethod
    def given(cls, total: int) -> "Paging":
        return cls(total, min(number_given("start") or 0, max(total - 1, 0)))

    @property
    def end(self) -> int:
        return min(self.start + PAGE_ROWS, self.total)

    @property
    def previous(self) -> str:
        return same_page(start=max(self.start - PAGE_ROWS, 0)) if self.start else ""

    @property
    def next(self) -> str:
        return same_page(start=self.end) if self.end < self.total else ""


def paged(
    connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]
) -> tuple[list[sa.Row[*tuple[Any, ...]]], Paging]:
    counted = sa.select(sa.func.count()).select_from(query.order_by(None).subquery())
    paging = Paging.given(connection.scalar(counted) or 0)
    return list(connection.execute(query.offset(paging.start).limit(PAGE_ROWS))), paging
