"""A camera in a process of its own, which can be ended however badly its driver hangs."""

import multiprocessing
import signal
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any

import cv2

from tbscreen.devices.camera import Camera
from tbscreen.devices.errors import CameraError
from tbscreen.vision.detector import Frame

_OPENING_S = 30.0
_CLOSING_S = 2.0


class IsolatedCamera:
    def __init__(self, open_camera: Callable[[], Camera], timeout_s: float) -> None:
        """`open_camera` is called in the new process, so it must be picklable."""
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(open_camera, far_end), daemon=True)
        self._process.start()
        far_end.close()
        self._timeout_s = timeout_s
        self.description: str = self._ask("description", _OPENING_S)

    def look(self, *, fresh: bool = False) -> Frame:
        preview: Frame = self._ask("fresh" if fresh else "look", self._timeout_s)
        return preview

    def frame(self) -> Frame:
        frame: Frame = self._ask("frame", self._timeout_s)
        return frame

    def close(self) -> None:
        self._pipe.close()
        self._process.join(_CLOSING_S)
        self._process.kill()
        self._process.join(_CLOSING_S)

    def _ask(self, request: str, timeout_s: float) -> Any:
        answer = CameraError(
            "The camera does not answer. Try again; if it stops again, check its cable."
        )
        with suppress(EOFError, OSError):
            self._pipe.send(request)
            if self._pipe.poll(timeout_s):
                answer = self._pipe.recv()
            else:
                self._process.kill()
        if isinstance(answer, CameraError):
            self.close()
            raise answer
        return answer


def _serve(open_camera: Callable[[], Camera], pipe: Connection) -> None:
    # Ctrl-C reaches this process too, but it ends when the station closes the pipe.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    cv2.setNumThreads(1)
    with suppress(EOFError, ConnectionError):
        request = pipe.recv()
        try:
            with closing(open_camera()) as camera:
                while True:
                    if request == "description":
                        pipe.send(camera.description)
                    elif request == "frame":
                        pipe.send(camera.frame())
                    else:
                        pipe.send(camera.look(fresh=request == "fresh"))
                    request = pipe.recv()
        except CameraError as error:
            pipe.send(error)
