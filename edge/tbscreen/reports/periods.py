"""Months and quarters, spelt as DHIS2 spells them: 202601 and 2026Q1."""

import calendar
import re
from dataclasses import dataclass
from datetime import date, datetime
from typing import Self

from tbscreen.core.errors import BadInput


@dataclass(frozen=True, slots=True, order=True)
class Period:
    year: int
    month: int  # the first
    months: int  # 1 or 3

    @classmethod
    def month_of(cls, day: date) -> Self:
        return cls(day.year, day.month, 1)

    @classmethod
    def quarter_of(cls, day: date) -> Self:
        return cls(day.year, day.month - (day.month - 1) % 3, 3)

    @classmethod
    def parse(cls, text: str) -> Self:
        pattern = r"([1-9][0-9]{3})[- ]?(?:Q([1-4])|(0[1-9]|1[0-2]))"
        if not (match := re.fullmatch(pattern, text.strip().upper())):
            raise BadInput(
                f"{text[:40]!r} is not a period. Write a quarter as 2026Q1 or a month as 202601."
            )
        year, quarter, month = match.groups()
        return cls(int(year), int(quarter) * 3 - 2, 3) if quarter else cls(int(year), int(month), 1)

    def __str__(self) -> str:
        if self.months == 3:
            return f"{self.year:04}Q{self.month // 3 + 1}"
        return f"{self.year:04}{self.month:02}"

    def __contains__(self, day: date) -> bool:
        return day.year == self.year and self.month <= day.month < self.month + self.months

    @property
    def first_day(self) -> date:
        return date(self.year, self.month, 1)

    @property
    def last_day(self) -> date:
        month = self.month + self.months - 1
        return date(self.year, month, calendar.monthrange(self.year, month)[1])

    def shifted(self, periods: int) -> Self:
        year, month = divmod(self.year * 12 + self.month - 1 + periods * self.months, 12)
        return type(self)(year, month + 1, self.months)

    def with_earlier(self, count: int) -> list[Self]:
        """The `count` periods that end with this one, oldest first."""
        return [self.shifted(back) for back in range(1 - count, 1)]


def moment(text: str) -> datetime | None:
    """A time that a station wrote, or None if it is not one."""
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def day_of(*times: str) -> date:
    """The clinic's own date in the first readable time; 1970 marks a record with none."""
    return next((found.date() for found in map(moment, times) if found), date(1970, 1, 1))
