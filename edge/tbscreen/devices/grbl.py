"""Stages driven by GRBL 1.1, in machine coordinates."""

import re
import time

from tbscreen.devices.errors import StageError
from tbscreen.devices.profile import StageSettings
from tbscreen.devices.serial_line import SerialLine
from tbscreen.devices.stage import Position

_BANNER = "Grbl "
_STATUS = re.compile(r"<([^|]+)\|MPos:(-?\d+\.\d+),(-?\d+\.\d+),(-?\d+\.\d+)[,|>]")
_HOLD, _RESET, _REPORT = "!", "\x18", "?"
_BETWEEN_REPORTS_S = 0.2  # more often disturbs GRBL's stepping
_HOMING_S = 120.0
_STOPPING_REPORTS = 25


class Grbl:
    resolution_um = 5.0  # reports give whole steps, to the nearest micrometre

    def __init__(self, line: SerialLine, settings: StageSettings) -> None:
        self._line = line
        self._mm_per_min = settings.um_per_s * 60 / 1000
        self._moving = False
        self._reported_at = 0.0
        self._reset()
        if settings.home:
            self._command("$H", _HOMING_S)
        if self._status()[0] == "Alarm":
            raise StageError(
                "The stage is locked until it has been homed. Set home = true in the profile."
            )

    def position(self) -> Position:
        return self._status()[1]

    def start_move(self, target: Position) -> None:
        x, y, z = (um / 1000 for um in target)
        self._command(f"G21 G90 G53 G1 X{x:.4f} Y{y:.4f} Z{z:.4f} F{self._mm_per_min:.3f}")
        # A move is acknowledged when queued, but a dwell only once the move before it has ended.
        self._line.send("G4 P0.01\n")
        self._moving = True

    def is_moving(self) -> bool:
        while self._moving and (text := self._line.poll()):
            self._moving = self._checked(text) != "ok"
        return self._moving

    def stop(self) -> None:
        """A reset empties the queue, but keeps the position only once the motors are at rest."""
        self._line.send(_HOLD)
        for _ in range(_STOPPING_REPORTS):
            if self._status()[0] in ("Hold:0", "Idle", "Alarm"):
                break
        self._reset()

    def close(self) -> None:
        self._line.close()

    def _reset(self) -> None:
        self._moving = False
        self._line.send(_RESET)
        next(text for text in self._line.lines(2 * self._line.timeout_s) if _BANNER in text)
        # A board that restarts when its port opens may greet twice.
        for _ in range(5):
            if self._line.poll(0.1) is None:
                break

    def _status(self) -> tuple[str, Position]:
        time.sleep(max(0.0, self._reported_at + _BETWEEN_REPORTS_S - time.monotonic()))
        self._line.send(_REPORT)
        self._reported_at = time.monotonic()
        report = next(text for text in self._line.lines() if self._checked(text).startswith("<"))
        status = _STATUS.match(report)
        if status is None:
            raise StageError("The stage does not report its machine position. Set $10=1 in GRBL.")
        return status[1], Position(*(float(mm) * 1000 for mm in status.groups()[1:]))

    def _command(self, command: str, wait_s: float | None = None) -> None:
        self._line.send(f"{command}\n")
        next(text for text in self._line.lines(wait_s) if self._checked(text) == "ok")

    def _checked(self, text: str) -> str:
        if _BANNER in text:
            raise self._line.restart()
        if text.startswith("ALARM:"):
            raise StageError(
                f"The stage raised {text}. Free it, and check its limits in the profile."
            )
        if text.startswith("error:"):
            raise StageError(f"The stage refused a command with {text}. Check its GRBL settings.")
        return text
