import multiprocessing
import sys
from contextlib import closing

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from tbscreen.core.errors import BadInput
from tbscreen.devices.camera import PREVIEW_WIDTH
from tbscreen.devices.errors import CameraError, RecordingEnded
from tbscreen.devices.isolated_camera import IsolatedCamera
from tbscreen.devices.microscope import CameraChoice, is_live
from tbscreen.devices.pi_camera import PiCamera
from tbscreen.devices.replay import ReplayCamera
from tbscreen.devices.simulated import SimulatedMicroscope
from tbscreen.devices.usb_camera import UsbCamera
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.smear import Smear
from tbscreen.vision.images import read_frame
from tests.devices import stand_ins
from tests.devices.stand_ins import SETTINGS, SIZE, Picamera2, VideoCapture, scene


@pytest.fixture(autouse=True)
def _no_hardware(monkeypatch):
    monkeypatch.setitem(sys.modules, "picamera2", stand_ins)
    monkeypatch.setattr(cv2, "VideoCapture", VideoCapture)


@pytest.fixture
def recording(tmp_path):
    cv2.imwrite(str(tmp_path / "1.png"), scene())
    return tmp_path


def lit_simulation():
    simulation = SimulatedMicroscope(Smear(1), Optics(*SIZE))
    simulation.switch(True)
    return simulation


CAMERAS = {
    "pi": lambda _: PiCamera(SETTINGS),
    "isolated": lambda _: IsolatedCamera(stand_ins.pi_camera_in_this_process, 10),
    "usb": lambda _: UsbCamera(0, SETTINGS),
    "replay": ReplayCamera,
    "sim": lambda _: lit_simulation(),
}


@pytest.mark.parametrize("kind", CAMERAS)
def test_every_camera_previews_the_frame_that_it_then_gives_whole(kind, recording):
    with closing(CAMERAS[kind](recording)) as camera:
        preview, frame = camera.look(fresh=True), camera.frame()
        assert (frame.shape[1::-1], preview.shape[1]) == (SIZE, PREVIEW_WIDTH)
        shrunk = cv2.resize(frame, preview.shape[1::-1], interpolation=cv2.INTER_AREA)
        assert np.abs(shrunk.astype(int) - preview).mean() < 2
        kept = frame.copy()
        camera.look()
        assert np.array_equal(frame, kept)
        assert is_live(camera.description) == (kind not in ("replay", "sim"))
        if kind != "sim":
            assert np.array_equal(frame, read_frame(recording / "1.png")), "colours differ"


def test_the_pi_camera_leaves_nothing_automatic():
    PiCamera(SETTINGS)
    sensor = Picamera2.last
    assert sensor.controls == {
        "AeEnable": False,
        "ExposureTime": 20_000,
        "AnalogueGain": 2,
        "AwbEnable": False,
        "ColourGains": (1, 1),
        "NoiseReductionMode": 0,
    }
    assert sensor.tuning["algorithms"] == [
        {"rpi.agc": {}},
        {"rpi.dpc": {"strength": 0}},
        {"rpi.contrast": {"ce_enable": 0, "gamma_curve": [0, 0, 65535, 65535]}},
    ]


def test_another_exposure_or_tuning_is_recorded_as_another_camera():
    variants = [SETTINGS, replace(SETTINGS, gain=3), replace(SETTINGS, linear=False)]
    assert len({PiCamera(settings).description for settings in variants}) == 3


def test_frames_with_the_wrong_exposure_are_dropped_and_their_buffers_returned():
    camera = PiCamera(SETTINGS)
    camera.look()
    assert np.array_equal(camera.frame(), scene())
    for _ in range(9):
        camera.look()
    camera.look(fresh=True)
    assert (Picamera2.last.frames, Picamera2.last.held, Picamera2.last.flushes) == (14, 1, 1)


@pytest.mark.parametrize(
    "drift", [{"ExposureTime": 15_000}, {"AnalogueGain": 1}, {"DigitalGain": 2}]
)
def test_an_exposure_that_drifts_stops_the_camera(drift):
    camera = PiCamera(SETTINGS)
    camera.look()
    Picamera2.last.drift = drift
    with pytest.raises(CameraError, match="does not keep to 20000 µs"):
        camera.look()


def test_a_stalled_pi_camera_times_out_and_cancels_its_job():
    camera = PiCamera(SETTINGS)
    Picamera2.last.stalled = True
    with pytest.raises(CameraError, match="stopped sending"):
        camera.look()
    assert Picamera2.last.cancelled


def test_another_sensor_than_the_profiles_is_refused_since_its_pixels_differ(monkeypatch):
    monkeypatch.setattr(Picamera2, "model", "imx219")
    with pytest.raises(CameraError, match="is an imx219"):
        PiCamera(SETTINGS)


def test_a_driver_that_hangs_is_ended():
    camera = IsolatedCamera(stand_ins.pi_camera_that_hangs, timeout_s=0.3)
    before = len(multiprocessing.active_children())
    with pytest.raises(CameraError, match="does not answer"):
        camera.look()
    assert len(multiprocessing.active_children()) == before - 1
    with pytest.raises(CameraError):
        camera.frame()


def test_a_drivers_error_crosses_from_its_process():
    with pytest.raises(CameraError, match="is an imx477"):
        IsolatedCamera(stand_ins.pi_camera_of_another_kind, 10)


def test_a_fresh_usb_frame_skips_the_buffered_ones():
    camera = UsbCamera(0, SETTINGS)
    VideoCapture.last.stale = VideoCapture.last.properties[cv2.CAP_PROP_BUFFERSIZE] + 1
    camera.look(fresh=True)
    assert np.array_equal(camera.frame(), scene())


def test_a_usb_camera_that_is_missing_unplugged_or_of_another_size_is_reported():
    with pytest.raises(CameraError, match="no USB camera 3"):
        UsbCamera(3, SETTINGS)
    with pytest.raises(CameraError, match="gives 1280x960"):
        UsbCamera(0, replace(SETTINGS, size=(2592, 1944)))
    camera = UsbCamera(0, SETTINGS)
    VideoCapture.last.unplugged = True
    with pytest.raises(CameraError, match="stopped sending"):
        camera.look()


def test_a_recording_says_when_it_has_ended(recording):
    camera = ReplayCamera(recording)
    with pytest.raises(RecordingEnded):
        list(iter(lambda: camera.look().size, 0))


@pytest.mark.parametrize(
    "text", ["", "Pi 5", "usb:", "usb:-1", "replay:", "replay:/no/such/folder"]
)
def test_an_unknown_camera_is_refused(text):
    with pytest.raises(BadInput):
        CameraChoice.parse(text)
