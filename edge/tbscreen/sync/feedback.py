"""What the lab tells a station after rechecking its slides."""

from typing import ClassVar

from msgspec import Struct

from tbscreen.core.grading import Grade


class RecheckedSlide(Struct, frozen=True):
    specimen: str
    reported: Grade
    rechecked: Grade
    error: str = ""  # HFP, HFN, LFP, LFN or QE


class Feedback(Struct, frozen=True):
    kind: ClassVar[str] = "feedback"

    period: str
    sender: str
    comment: str = ""
    slides: tuple[RecheckedSlide, ...] = ()
