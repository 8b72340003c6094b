"""A folder of pictures in place of a camera."""

import time
from pathlib import Path

from tbscreen.core.folders import images_in
from tbscreen.devices.camera import preview_of
from tbscreen.devices.errors import CameraError, RecordingEnded
from tbscreen.vision.detector import Frame
from tbscreen.vision.images import UnreadableImage, read_frame

REPLAY = "replay"
_LOOKS_PER_PICTURE = 4  # long enough to count as a pause


class ReplayCamera:
    """Shows each picture as if a hand had moved there and stopped."""

    def __init__(self, folder: Path, interval_s: float = 1 / 30) -> None:
        self.description = f"{REPLAY} {folder.resolve().name}".encode(errors="replace").decode()
        self._paths = images_in(folder)
        self._interval_s = interval_s
        self._looks = 0

    def rewind(self) -> None:
        self._looks = 0

    def look(self, *, fresh: bool = False) -> Frame:
        time.sleep(self._interval_s)
        number, shown = divmod(self._looks, _LOOKS_PER_PICTURE)
        if number == len(self._paths):
            raise RecordingEnded("The recording has ended. Finish the scan.")
        if not shown:
            try:
                self._frame = read_frame(self._paths[number])
            except UnreadableImage as error:
                raise CameraError(str(error)) from None
            self._preview = preview_of(self._frame)
        self._looks += 1
        return self._preview

    def frame(self) -> Frame:
        return self._frame

    def close(self) -> None:
        """No file stays open between pictures."""
