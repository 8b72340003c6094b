"""Where the marks of a chart go. The template draws them as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 420, 200
LEFT, RIGHT, TOP, BOTTOM = 46, 412, 16, 164
_STEPS = 4


@dataclass(frozen=True, slots=True)
class Value:
    label: str
    amount: float | None  # None where there is nothing to measure, which is not zero
    text: str = ""
    interval: tuple[float, float] | None = None


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    values: Sequence[Value]
    unit: str = ""
    bars: bool = False

    @property
    def has_values(self) -> bool:
        return any(one.amount is not None for one in self.values)

    @property
    def step(self) -> float:
        """Between grid lines: the least round number that leaves room for every mark."""
        peak = max(one.interval[1] if one.interval else one.amount or 0 for one in self.values)
        least = max(peak / _STEPS, 1 if self.bars else 0.01)
        power = 10.0 ** math.floor(math.log10(least))
        factors = (1, 2, 5, 10) if self.bars else (1, 2, 2.5, 5, 10)
        return next(factor * power for factor in factors if factor * power >= least * (1 - 1e-9))

    @property
    def grid(self) -> list[tuple[float, str]]:
        levels = (line * self.step for line in range(_STEPS + 1))
        return [(self.y(level), f"{_short(level)}{self.unit}") for level in levels]

    @property
    def column_width(self) -> float:
        return (RIGHT - LEFT) / len(self.values)

    def x(self, place: int) -> float:
        return round(LEFT + (place + 0.5) * self.column_width, 1)

    def y(self, amount: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * amount / (self.step * _STEPS), 1)

    @property
    def line(self) -> str:
        """A path that lifts the pen over periods with no value."""
        path, pen = [], "M"
        for place, value in enumerate(self.values):
            if value.amount is not None:
                path.append(f"{pen}{self.x(place)} {self.y(value.amount)}")
            pen = "M" if value.amount is None else "L"
        return " ".join(path)


def _short(number: float) -> str:
    return f"{number / 1000:g}k" if number >= 10_000 else f"{number:g}"
