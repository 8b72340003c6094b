"""Screening one slide: each frame is analysed, weighed and committed before the next."""

from collections.abc import Sequence
from typing import Self

from tbscreen.core.errors import BadInput
from tbscreen.core.records import digest
from tbscreen.core.refusal import Refusal
from tbscreen.core.scan_records import Candidate, Field, ScanStarted
from tbscreen.core.sequential import Evidence
from tbscreen.store import scans
from tbscreen.store.database import Store
from tbscreen.vision.crops import encode_crop
from tbscreen.vision.detector import Detector, FieldAnalysis, Frame
from tbscreen.vision.repeats import SeenFields
from tbscreen.vision.tally import tally

MAX_SPECIMEN_CHARACTERS = 64


class CannotResume(BadInput):
    code = "cannot-resume"


class Screening:
    """A scan in progress. After any error, drop it and `resume` from what the store holds."""

    def __init__(self, store: Store, detector: Detector, scan: scans.Scan) -> None:
        self._store = store
        self._detector = detector
        self.scan = scan.name
        self.started = scan.started
        self.rule = scan.started.rule
        self.evidence: Evidence = scan.result.evidence
        self.frames = self.evidence.fields + sum(scan.result.refused.values())
        self._last_field = scan.result.last_field
        self._seen = SeenFields()
        for fingerprint in scans.fingerprints_of(store, scan.name):
            self._seen.add(fingerprint)

    @classmethod
    def start(
        cls,
        store: Store,
        detector: Detector,
        specimen: str,
        operator: str = "",
        camera: str = "",
        pixel_size_guessed: bool = False,
    ) -> Self:
        specimen = specimen.strip()
        if not (0 < len(specimen) <= MAX_SPECIMEN_CHARACTERS and specimen.isprintable()):
            raise BadInput(
                f"A specimen's name needs 1 to {MAX_SPECIMEN_CHARACTERS} printable characters. "
                "Use the number written on the slide."
            )
        bundle = detector.bundle
        started = ScanStarted(
            specimen=specimen,
            bundle=bundle.name,
            bundle_sha256=bundle.sha256,
            stain=bundle.smear.stain,
            pm_per_px=_pm_per_px(detector),
            scale=bundle.smear.scale,
            calibration=bundle.smear.calibration,
            operator=operator,
            camera=camera,
            pixel_size_guessed=pixel_size_guessed,
        )
        return cls(store, detector, scans.scan_named(store, store.append(specimen, started).hash))

    @classmethod
    def resume(cls, store: Store, detector: Detector, scan_name: str) -> Self:
        scan = scans.scan_named(store, scan_name)
        if scan.finished:
            raise CannotResume("This scan has finished. Start a new one.")
        used = scan.started.bundle_sha256, scan.started.pm_per_px
        if used != (detector.bundle.sha256, _pm_per_px(detector)):
            raise CannotResume(
                "The model or pixel size has changed since this scan began. Start a new one."
            )
        return cls(store, detector, scan)

    @property
    def complete(self) -> bool:
        """True once further fields are not needed."""
        return self.rule.is_complete(self.evidence)

    def add_frame(self, frame: Frame, source: str) -> Field:
        """Analyse a frame whose place on the slide is unknown; a repeated view adds nothing."""
        analysis = self._detector.analyse(frame)
        if analysis.usable and not self.is_new(analysis):
            return self.add_refusal(Refusal.REPEATED, source, analysis.focus)
        return self.add_analysis(frame, analysis, source)

    def is_new(self, analysis: FieldAnalysis) -> bool:
        """Whether this view is unlike all earlier ones. It is remembered from now on."""
        return self._seen.add(analysis.fingerprint)

    def add_analysis(self, frame: Frame, analysis: FieldAnalysis, source: str) -> Field:
        """Count an analysis whose area and detections the caller knows to be new."""
        if analysis.reason is not None:
            return self.add_refusal(analysis.reason, source, analysis.focus)
        um_per_px, stain = self._detector.um_per_px, self._detector.bundle.smear.stain
        crops = [encode_crop(frame, found.box, um_per_px, stain) for found in analysis.detections]
        counts = tally(analysis, um_per_px)
        field = Field(
            number=self.frames + 1,
            previous=self._last_field,
            source=_storable(source),
            reason=None,
            focus_milli=round(analysis.focus * 1000),
            area_um2=counts.area_um2,
            hits=counts.hits,
            candidates=tuple(
                Candidate(found.box, round(found.score * 1000), digest(crop))
                for found, crop in zip(analysis.detections, crops, strict=True)
            ),
            evidence=self.rule.after_field(self.evidence, *counts),
        )
        return self._commit(field, crops, analysis.fingerprint)

    def add_refusal(self, reason: Refusal, source: str, focus: float = 0.0) -> Field:
        field = Field(
            number=self.frames + 1,
            previous=self._last_field,
            source=_storable(source),
            reason=reason,
            focus_milli=round(focus * 1000),
            area_um2=0,
            hits=0,
            candidates=(),
            evidence=self.evidence,
        )
        return self._commit(field, (), b"")

    def finish(self) -> scans.Scan:
        """Seal the scan with the machine's proposal. Calling it again changes nothing."""
        with self._store.transaction():
            if not scans.scan_named(self._store, self.scan).finished:
                fields = scans.fields_of(self._store, self.scan)
                result = scans.result_from_fields(self.scan, self.started, fields)
                self._store.append(self.started.specimen, result, self._gallery(fields))
        return scans.scan_named(self._store, self.scan)

    def _gallery(self, fields: Sequence[Field]) -> list[bytes]:
        candidates = [candidate for field in fields for candidate in field.candidates]
        return [scans.best_gallery(self._store, candidates)] if candidates else []

    def _commit(self, field: Field, crops: Sequence[bytes], fingerprint: bytes) -> Field:
        self._last_field = scans.add_field(self._store, self.scan, field, crops, fingerprint)
        self.evidence, self.frames = field.evidence, field.number
        return field


def _pm_per_px(detector: Detector) -> int:
    return round(detector.um_per_px * 1e6)


def _storable(file_name: str) -> str:
    # A name from a stick in another encoding holds surrogates, which JSON cannot read back.
    return file_name.encode(errors="replace").decode()
