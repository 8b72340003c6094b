import time
from contextlib import ExitStack, closing

import pytest

from tbscreen.devices import simulated
from tbscreen.devices.errors import StageError
from tbscreen.devices.grbl import Grbl
from tbscreen.devices.microscope import open_stage_and_light
from tbscreen.devices.profile import LightSettings, Profile, StageSettings
from tbscreen.devices.sangaboard import Sangaboard
from tbscreen.devices.serial_line import SerialLine
from tbscreen.devices.stage import Position, Stage
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.smear import Smear
from tests.devices.controllers import GrblFirmware, SangaboardFirmware

DRIVERS = {"sangaboard": Sangaboard, "grbl": Grbl}


def wait():
    time.sleep(0.005)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(params=[SangaboardFirmware, GrblFirmware], ids=lambda firmware: firmware.kind)
def firmware(request, stack):
    return stack.enter_context(closing(request.param()))


@pytest.fixture
def grbl(stack):
    return stack.enter_context(closing(GrblFirmware()))


@pytest.fixture
def connect(stack):
    def connect(firmware, kind=None, **settings):
        line = stack.enter_context(closing(SerialLine(firmware.port, timeout_s=0.5)))
        chosen = StageSettings(settle_s=0, **settings)
        return Stage(DRIVERS[kind or firmware.kind](line, chosen), chosen)

    return connect


@pytest.fixture(params=[SangaboardFirmware, GrblFirmware, None], ids=["sangaboard", "grbl", "sim"])
def rig(request, stack, connect):
    """A stage, how to pass the time while it moves, and where it truly is."""
    if request.param is None:
        sim = simulated.SimulatedMicroscope(Smear(1), Optics(320, 240))
        sim.um_per_s = 2000
        return Stage(sim, StageSettings(settle_s=0)), sim.look, sim.position
    firmware = stack.enter_context(closing(request.param()))
    firmware.move_s = 0.3
    return connect(firmware), wait, lambda: tuple(firmware.um)


def test_a_move_returns_only_once_the_stage_has_arrived(rig):
    stage, meanwhile, true_place = rig
    for target in (Position(700, -350, 10), Position(-70, 0, -5)):
        stage.move_to(target, meanwhile)
        assert true_place() == pytest.approx(target, abs=0.1)
        assert stage.position == target


def test_a_move_beyond_the_travel_is_refused_before_anything_moves(rig):
    stage, meanwhile, true_place = rig
    with pytest.raises(StageError, match="beyond the stage's travel"):
        stage.move_to(Position(0, 0, 501), meanwhile)
    assert true_place() == (0, 0, 0)


def test_an_interrupted_move_stops_and_the_stage_still_knows_its_place(rig):
    stage, meanwhile, true_place = rig

    def interrupt():
        meanwhile()
        raise InterruptedError

    with pytest.raises(InterruptedError):
        stage.move_to(Position(1400, 0, 0), interrupt)
    assert 0 < true_place()[0] < 1400
    assert stage.position == pytest.approx(true_place(), abs=1)
    stage.move_to(Position(70, 0, 0), meanwhile)
    assert true_place() == pytest.approx((70, 0, 0), abs=0.1)


def test_every_axis_arrives_moving_forwards_to_take_up_its_slack(firmware, connect):
    connect(firmware, backlash_um=(14, 14, 5)).move_to(Position(-140, 70, -10), wait)
    assert firmware.visited == [pytest.approx((-154, 70, -15)), pytest.approx((-140, 70, -10))]


@pytest.mark.parametrize(
    ("fault", "words"),
    [("silent", "does not answer"), ("restarts_in_move", "restarted"), ("jams", "stopped short")],
)
def test_a_faulty_controller_is_reported(firmware, connect, fault, words):
    stage = connect(firmware)
    setattr(firmware, fault, True)
    with pytest.raises(StageError, match=words):
        stage.move_to(Position(700, 0, 0), wait)


def test_a_stage_found_outside_its_travel_is_not_driven_back_into_it(firmware, connect):
    with pytest.raises(StageError, match="outside its travel"):
        connect(firmware, lowest_um=(-9, -9, 900), highest_um=(9, 9, 1000))
    assert not firmware.visited


def test_a_pulled_cable_is_reported(firmware, connect):
    stage = connect(firmware)
    firmware.close()
    with pytest.raises(StageError, match="cannot be reached"):
        stage.move_to(Position(700, 0, 0), wait)


def test_a_missing_port_is_reported(tmp_path):
    with pytest.raises(StageError, match="cannot be reached"):
        SerialLine(str(tmp_path / "tty"))


def test_the_wrong_kind_of_controller_is_never_moved(firmware, connect):
    (other,) = set(DRIVERS) - {firmware.kind}
    with pytest.raises(StageError):
        connect(firmware, other)
    assert not firmware.visited


def test_a_locked_grbl_is_homed_only_if_the_profile_says_so(grbl, connect):
    grbl.needs_homing = True
    with closing(SerialLine(grbl.port)) as line, pytest.raises(StageError, match="home = true"):
        Grbl(line, StageSettings())
    connect(grbl, home=True).move_to(Position(10, 0, 0), wait)
    assert grbl.um[0] == 10


def test_a_grbl_limit_switch_is_reported(grbl, connect):
    grbl.hits_limit = True
    with pytest.raises(StageError, match="ALARM:1"):
        connect(grbl).move_to(Position(10, 0, 0), wait)


def test_a_grbl_that_reports_work_coordinates_is_refused(grbl, connect):
    grbl.reports = "WPos"
    with pytest.raises(StageError, match=r"\$10=1"):
        connect(grbl)


def test_a_sangaboard_light_is_off_at_first_and_after_closing(stack):
    board = stack.enter_context(closing(SangaboardFirmware()))
    profile = Profile(
        um_per_px=0.25,
        stage=StageSettings(kind="sangaboard", port=board.port),
        light=LightSettings(kind="sangaboard", level=0.5),
    )
    with ExitStack() as opened:
        _, light = open_stage_and_light(profile, opened)
        assert board.led == 0
        light.switch(True)
        assert board.led == 0.5
    assert (board.led, board.released) == (0, True)


def test_a_gpio_light_is_off_at_first_and_after_closing(monkeypatch):
    gpiozero = pytest.importorskip("gpiozero")
    pins = pytest.importorskip("gpiozero.pins.mock").MockFactory()
    monkeypatch.setattr(gpiozero.Device, "pin_factory", pins)
    with ExitStack() as opened:
        profile = Profile(um_per_px=0.25, light=LightSettings(kind="gpio", pin=22))
        _, light = open_stage_and_light(profile, opened)
        assert not pins.pin(22).state
        light.switch(True)
        assert pins.pin(22).state
    assert not pins.pin(22).state
