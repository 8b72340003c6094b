"""The excitation light. Auramine fades under it, so it is on only while someone is looking."""

from typing import Protocol

from tbscreen.devices.errors import LightError
from tbscreen.devices.sangaboard import Sangaboard


class Light(Protocol):
    """Off when opened, and off again when closed."""

    def switch(self, on: bool) -> None: ...

    def close(self) -> None: ...


class ManualLight:
    """A lamp with its own switch."""

    def switch(self, on: bool) -> None:
        """The technician does this."""

    def close(self) -> None:
        """And this."""


class GpioLight:
    def __init__(self, pin: int) -> None:
        try:
            import gpiozero
        except ImportError:
            raise LightError("gpiozero is missing. Install python3-gpiozero with apt.") from None
        try:
            self._output = gpiozero.DigitalOutputDevice(pin, initial_value=False)
        except Exception as error:  # each of gpiozero's pin libraries raises its own kind
            raise LightError(
                f"GPIO {pin} cannot drive the light ({error}). Check the microscope profile."
            ) from None

    def switch(self, on: bool) -> None:
        self._output.value = on

    def close(self) -> None:
        self._output.off()
        self._output.close()


class SangaboardLight:
    def __init__(self, board: Sangaboard, level: float) -> None:
        self._board = board
        self._level = level
        self.switch(False)

    def switch(self, on: bool) -> None:
        self._board.set_led(self._level if on else 0.0)

    def close(self) -> None:
        self.switch(False)
