from tests.station.stand_ins import usb  # noqa: F401
