"""What happened to a chest X-ray. A record's subject is its film. No DICOM identifier is kept."""

from dataclasses import dataclass
from typing import ClassVar

from tbscreen.core.clinic_records import Sex


@dataclass(frozen=True, slots=True)
class XrayResult:
    """The machine's proposal. Its attachment is a small picture with the heat map."""

    kind: ClassVar[str] = "xray-result"

    film: str  # unique at one station, and unlike any specimen's name
    patient: str
    bundle: str
    bundle_sha256: str
    threshold: int
    score: int | None  # 0 to 100; a refused film has none
    refer: bool | None
    refusal: str = ""
    age_years: int | None = None
    operator: str = ""
    sex: Sex = "unknown"


@dataclass(frozen=True, slots=True)
class XrayReading:
    """One person's opinion of a film."""

    kind: ClassVar[str] = "xray-reading"

    film: str
    reader: str
    refer: bool
    blind: bool


@dataclass(frozen=True, slots=True)
class XrayRelease:
    """A signed triage result. Version 2 and above are corrections."""

    kind: ClassVar[str] = "xray-release"

    film: str
    version: int
    refer: bool
    released_by: str
    reason: str = ""
