"""Runs inside the root that virtual_camera_root.sh builds, and prints what the driver captured.

picamera2 and libcamera are the real ones. What a Raspberry Pi's kernel and sensor would add is
supplied here: buffer memory, the sensor's name and tuning, and exposure metadata.
"""

import contextlib
import json
import mmap
import os
import sys
from unittest.mock import MagicMock

from tbscreen.devices import pi_camera
from tbscreen.devices.errors import CameraError
from tbscreen.devices.isolated_camera import IsolatedCamera
from tbscreen.devices.profile import CameraSettings

SETTINGS = CameraSettings(size=(640, 480), exposure_us=1000, gain=1)


def stand_in_for_a_pi():
    sys.modules.update(dict.fromkeys(["kms", "pidng", "pidng.core", "pidng.camdefs"], MagicMock()))
    import libcamera
    import picamera2

    def plane(descriptor, offset, length):
        made = libcamera.FrameBuffer.Plane()
        made.fd, made.offset, made.length = descriptor, offset, length
        return made

    class PlainMemory(picamera2.allocators.Allocator):
        def __init__(self):
            self._buffers, self._memory = {}, {}

        def allocate(self, streams, _use):
            for wanted in streams:
                luma = wanted.stride * wanted.size.height
                for _ in range(wanted.buffer_count):
                    file = os.memfd_create("frame")
                    os.ftruncate(file, luma + luma // 2)
                    buffer = libcamera.FrameBuffer(
                        [plane(file, 0, luma), plane(file, luma, luma // 2)]
                    )
                    self._buffers.setdefault(wanted.stream, []).append(buffer)
                    self._memory[buffer] = mmap.mmap(file, 0)

        def buffers(self, stream):
            return self._buffers[stream]

        def sync(self, _allocator, buffer, _write):
            return contextlib.nullcontext(self._memory[buffer])

    camera, request = picamera2.Picamera2, picamera2.CompletedRequest
    picamera2.picamera2.DmaAllocator = PlainMemory
    camera._get_raw_modes = lambda _: [{"format": "NV12", "size": SETTINGS.size}]
    camera.camera_properties = property(lambda self: self.camera_properties_ | {"Model": "imx477"})
    camera.load_tuning_file = staticmethod(lambda _: {"version": 2.0, "algorithms": []})
    # The virtual pipeline leaves each buffer's status unset.
    libcamera.FrameMetadata.status = libcamera.FrameMetadata.Status.Success
    reported = request.get_metadata
    request.get_metadata = lambda self: reported(self) | {"ExposureTime": 1000, "AnalogueGain": 1}


def working_camera():
    stand_in_for_a_pi()
    return pi_camera.PiCamera(SETTINGS)


def starved_camera():
    """With every buffer held, no further frame can come."""
    camera = working_camera()
    camera.held = [camera._sensor.capture_request(wait=3.0) for _ in range(4)]
    return camera


def captured():
    with contextlib.closing(IsolatedCamera(working_camera, 10)) as camera:
        for number in range(30):
            preview = camera.look(fresh=number % 2 == 0)
        frame = camera.frame()
    return {
        "description": camera.description,
        "shapes": [preview.shape, frame.shape],
        "colours": [picture[240, x].tolist() for picture in (preview, frame) for x in (100, 540)],
    }


if __name__ == "__main__":
    first, stall = captured(), None
    try:
        IsolatedCamera(starved_camera, 10).look()
    except CameraError as error:
        stall = str(error)
    print(json.dumps({"first": first, "stall": stall, "again": captured()}))
