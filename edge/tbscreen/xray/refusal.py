"""Why a film gets no score."""

from enum import StrEnum


class FilmRefusal(StrEnum):
    UNREADABLE = "unreadable"
    COMPRESSION = "unsupported DICOM compression"
    TOO_LARGE = "too large"
    TOO_SMALL = "too small"
    SEVERAL = "several pictures"
    BLANK = "blank"
    NO_DETAIL = "too little detail"
    NOT_XRAY = "not a chest X-ray"
    LATERAL = "lateral"
    CT = "CT"
    CUT_OFF = "abdomen or lungs cut off"
    INVERTED = "inverted"
    UPSIDE_DOWN = "upside down"
    SIDEWAYS = "sideways"
    TOO_YOUNG = "under 15"


MINIMUM_AGE_YEARS = 15  # WHO does not recommend computer reading for younger patients

# The gate network's outputs, in order; None is a good frontal film. The lungs' box follows them.
GATE_CLASSES = (
    None,
    FilmRefusal.INVERTED,
    FilmRefusal.UPSIDE_DOWN,
    FilmRefusal.SIDEWAYS,
    FilmRefusal.CUT_OFF,
    FilmRefusal.LATERAL,
    FilmRefusal.CT,
    FilmRefusal.NOT_XRAY,
)


class FilmRefused(Exception):
    """Ends the reading of one film. The reader turns it into a result without a score."""

    def __init__(self, reason: FilmRefusal) -> None:
        super().__init__(reason)
        self.reason = reason
