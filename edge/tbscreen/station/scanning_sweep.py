"""Where a motorised stage goes, and how it finds focus. Nothing here touches hardware."""

import math
from collections.abc import Callable, Iterator

from tbscreen.devices.profile import StageSettings
from tbscreen.devices.stage import Position
from tbscreen.vision.overlap import vertex

# A little more than a field, so that the stage's own errors do not make views overlap.
_STRIDE = 1.03
_CLEAR_PEAK = 1.01  # bare glass is equally dull at every height


def serpentine(
    start: Position, field_um: tuple[float, float], settings: StageSettings
) -> Iterator[tuple[float, float]]:
    """Rows back and forth from `start`, heading along each axis to where there is more travel."""
    across, down = (
        _steps(start[axis], _STRIDE * field_um[axis], settings, axis) for axis in (0, 1)
    )
    row = [x for x in across if abs(x - start.x) <= settings.row_um]
    for y in down:
        yield from ((x, y) for x in row)
        row.reverse()


def _steps(start: float, stride: float, settings: StageSettings, axis: int) -> list[float]:
    back, forth = settings.lowest_um[axis] - start, settings.highest_um[axis] - start
    room = forth if forth >= -back else back
    return [start + math.copysign(n * stride, room) for n in range(math.ceil(abs(room) / stride))]


def autofocus(
    sharpness_at: Callable[[float], float],
    start: float,
    step: float,
    limits: tuple[float, float],
    reach: int,
) -> float:
    """Climb to the sharpest height within `reach` steps. With no clear peak, stay at `start`."""
    lowest = max(-reach, math.ceil((limits[0] - start) / step))
    highest = min(reach, math.floor((limits[1] - start) / step))
    found: dict[int, float] = {}
    wanted = [-1, 0, 1]
    while wanted := [n for n in wanted if n not in found and lowest <= n <= highest]:
        for n in wanted:
            found[n] = sharpness_at(start + n * step)
        best = max(found, key=found.__getitem__)
        wanted = [best - 1, best + 1]
        if found[best] < _CLEAR_PEAK * min(found.values()):
            wanted = [min(found) - 1, max(found) + 1]
    if not found or not min(found) < best < max(found):
        return start
    if found[best] < _CLEAR_PEAK * min(found.values()):
        return start
    return start + step * (best + vertex(found[best - 1], found[best], found[best + 1]))
