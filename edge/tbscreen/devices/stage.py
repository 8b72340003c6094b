"""A motorised stage: travel limits and backlash, over any controller's motors."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Protocol

from tbscreen.devices.errors import StageError
from tbscreen.devices.profile import StageSettings

_SLOWEST_UM_PER_S = 10.0
_PATIENCE_S = 5.0


class Position(NamedTuple):
    """In micrometres; z is focus."""

    x: float
    y: float
    z: float


class Motors(Protocol):
    """One controller. Call from one thread at a time. A failure is a StageError."""

    resolution_um: float  # how far from its target a finished move may end

    def position(self) -> Position: ...

    def start_move(self, target: Position) -> None:
        """Return at once. The move before must have ended."""

    def is_moving(self) -> bool: ...

    def stop(self) -> None: ...

    def close(self) -> None: ...


class Stage:
    def __init__(self, motors: Motors, settings: StageSettings) -> None:
        self.settings = settings
        self._motors = motors
        self.position = motors.position()
        # Otherwise the first move would be a long one, perhaps into the objective.
        if math.dist(self.position, self.nearest(self.position)) > motors.resolution_um:
            x, y, z = self.position
            raise StageError(
                f"The stage is at {x:.0f}, {y:.0f}, {z:.0f} µm, outside its travel. "
                "Correct lowest_um and highest_um in the microscope profile."
            )

    def nearest(self, target: Position) -> Position:
        """The place within the travel limits that is closest to `target`."""
        limits = zip(self.settings.lowest_um, target, self.settings.highest_um, strict=True)
        return Position(*(min(max(low, place), high) for low, place, high in limits))

    def move_to(self, target: Position, meanwhile: Callable[[], object]) -> None:
        """Move and settle. `meanwhile` passes the time; if it raises, the motors stop."""
        if self.nearest(target) != target:
            raise StageError(
                "That place is beyond the stage's travel. Centre the stage and the slide."
            )
        # Every axis ends by moving forwards, so that its slack is always on the same side.
        axes = zip(target, self.position, self.settings.backlash_um, strict=True)
        short = Position(*(to - slack if to < now else to for to, now, slack in axes))
        if short != target:
            self._travel(self.nearest(short), meanwhile)
        self._travel(target, meanwhile)
        settled = time.monotonic() + self.settings.settle_s
        while time.monotonic() < settled:
            meanwhile()

    def _travel(self, target: Position, meanwhile: Callable[[], object]) -> None:
        allowed_s = _PATIENCE_S + math.dist(target, self.position) / _SLOWEST_UM_PER_S
        deadline = time.monotonic() + allowed_s
        try:
            self._motors.start_move(target)
            while self._motors.is_moving():
                if time.monotonic() > deadline:
                    raise StageError("The stage does not finish its move. Check its controller.")
                meanwhile()
        except StageError:
            with suppress(StageError):
                self._motors.stop()
            raise
        except BaseException:
            self._motors.stop()
            self.position = self._motors.position()
            raise
        if math.dist(self._motors.position(), target) > self._motors.resolution_um:
            raise StageError("The stage stopped short of its target. Check that nothing blocks it.")
        self.position = target
