"""The Sangaboard motor controller, firmware 1. It counts steps and has no encoders."""

import math
import re
from contextlib import suppress

from tbscreen.devices.errors import StageError
from tbscreen.devices.profile import StageSettings
from tbscreen.devices.serial_line import SerialLine
from tbscreen.devices.stage import Position

_BANNER = re.compile(r"Sangaboard Firmware v(\d+)")
_STEPS = re.compile(r"(-?\d+) (-?\d+) (-?\d+)")
_NOT_UNDERSTOOD = ("Type 'help'", "Invalid command")


class Sangaboard:
    def __init__(self, line: SerialLine, settings: StageSettings) -> None:
        self._line = line
        self._um_per_step = settings.um_per_step
        self.resolution_um = math.hypot(*settings.um_per_step)
        # Opening the port restarts some boards, which then send the banner unasked.
        line.send("version\n")
        banners = (_BANNER.search(text) for text in line.lines(2 * line.timeout_s))
        if int(next(filter(None, banners))[1]) < 1:
            raise StageError("The Sangaboard's firmware is too old. Install version 1 or later.")
        line.send("blocking_moves false\n")
        next(text for text in line.lines() if text.startswith("done"))

    def position(self) -> Position:
        axes = zip(self._steps(), self._um_per_step, strict=True)
        return Position(*(steps * um for steps, um in axes))

    def start_move(self, target: Position) -> None:
        axes = zip(target, self._um_per_step, self._steps(), strict=True)
        x, y, z = (round(place / um) - steps for place, um, steps in axes)
        self._ask(f"mr {x} {y} {z}")

    def is_moving(self) -> bool:
        answer = self._ask("moving?")
        if answer not in ("true", "false"):
            raise self._line.confusion(answer)
        return answer == "true"

    def stop(self) -> None:
        self._ask("stop")

    def set_led(self, level: float) -> None:
        self._ask(f"led_cc {level:.3f}")

    def close(self) -> None:
        with suppress(StageError):
            self._ask("release")
        self._line.close()

    def _steps(self) -> list[int]:
        answer = self._ask("p?")
        steps = _STEPS.fullmatch(answer)
        if steps is None:
            raise self._line.confusion(answer)
        return [int(count) for count in steps.groups()]

    def _ask(self, command: str) -> str:
        self._line.send(f"{command}\n")
        answer = next(self._line.lines())
        if _BANNER.search(answer):
            raise self._line.restart()
        if answer.startswith(_NOT_UNDERSTOOD):
            raise self._line.confusion(answer)
        return answer
