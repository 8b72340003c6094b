"""Why a field adds no evidence."""

from enum import StrEnum


class Refusal(StrEnum):
    UNREADABLE = "unreadable"
    TOO_SMALL = "too small"
    DARK = "dark"
    SATURATED = "saturated"
    BLURRED = "blurred"
    EMPTY = "no smear"
    SMEAR_EDGE = "smear edge"
    WRONG_STAIN = "wrong stain"
    REPEATED = "repeated"
