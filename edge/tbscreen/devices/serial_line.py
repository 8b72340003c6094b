"""Lines of text to and from a stage controller."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import serial

from tbscreen.devices.errors import StageError

_LONGEST_LINE = 1024


class SerialLine:
    def __init__(self, port: str, timeout_s: float = 2.0) -> None:
        self._port = port
        self.timeout_s = timeout_s
        self._received = b""
        with self._explained():
            self._serial = serial.Serial(
                port, 115200, timeout=0.02, write_timeout=timeout_s, exclusive=True
            )

    def send(self, text: str) -> None:
        with self._explained():
            self._serial.write(text.encode("ascii"))

    def poll(self, wait_s: float = 0.0) -> str | None:
        """The next line that is not blank, or None if none is whole within `wait_s`."""
        deadline = time.monotonic() + wait_s
        while True:
            line, ended, rest = self._received.lstrip().partition(b"\n")
            if ended:
                self._received = rest
                return line.decode("ascii", "replace").strip()
            if len(line) > _LONGEST_LINE:
                raise self.confusion("endless noise")
            with self._explained():
                waiting = self._serial.in_waiting
                if not waiting and time.monotonic() >= deadline:
                    return None
                self._received = line + self._serial.read(waiting or 1)

    def lines(self, wait_s: float | None = None) -> Iterator[str]:
        """Lines as they come, for the caller to stop at its answer. Running out of time raises."""
        deadline = time.monotonic() + (wait_s or self.timeout_s)
        while (left_s := deadline - time.monotonic()) > 0 and (line := self.poll(left_s)):
            yield line
        raise StageError(f"The stage on {self._port} does not answer. Check its cable and power.")

    def confusion(self, answer: str) -> StageError:
        return StageError(
            f"The stage on {self._port} answered {answer[:60]!r}. "
            "Check the kind of stage and its port in the microscope profile."
        )

    def restart(self) -> StageError:
        return StageError(
            f"The stage on {self._port} restarted and lost its place. Check its power supply."
        )

    def close(self) -> None:
        self._serial.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StageError(
                f"The stage on {self._port} cannot be reached ({error}). Check its cable."
            ) from None
