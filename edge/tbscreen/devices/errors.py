"""How devices fail. After any of these, close the microscope and open it again."""

from tbscreen.core.errors import TbscreenError


class DeviceError(TbscreenError):
    code = "device-failed"


class CameraError(DeviceError):
    code = "camera-failed"


class RecordingEnded(CameraError):
    code = "recording-ended"


class StageError(DeviceError):
    code = "stage-failed"


class LightError(DeviceError):
    code = "light-failed"
