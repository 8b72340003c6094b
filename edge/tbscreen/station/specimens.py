"""Entering a specimen in the register."""

import re
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime, timedelta
from typing import Self

from tbscreen.core.clinic_records import Appearance, Reason, Specimen, YesNo
from tbscreen.reports.register import SLOTS
from tbscreen.station.anonymity import without_names
from tbscreen.station.batches import batch_named, batch_of_day
from tbscreen.station.entry import Refused, tidy
from tbscreen.station.patients import known_patient
from tbscreen.station.users import User, require_supervisor
from tbscreen.store import register
from tbscreen.store.database import Store

MAX_SERIAL = 999_999
# Specimens for one purpose that arrive this close together share a register row.
_ONE_SET_WITHIN = timedelta(days=14)


@dataclass(frozen=True, slots=True)
class Request:
    """What the request form and the pot say."""

    reason: Reason = "diagnosis"
    follow_up_month: int | None = None
    hiv: YesNo = "unknown"
    previously_treated: YesNo = "unknown"
    appearance: Appearance = "unknown"
    treatment_unit: str = ""
    batch: str = ""
    xpert: str = ""
    remarks: str = ""

    @classmethod
    def behind(cls, specimen: Specimen) -> Self:
        return cls(**{field.name: getattr(specimen, field.name) for field in fields(cls)})


def known_specimen(store: Store, name: str) -> register.Standing:
    found = register.standing(store, name)
    if found is None:
        raise Refused("That specimen is not in the register. Check the number on the slide.")
    return found


def specimens_numbered(store: Store, text: str, this_year: int) -> list[register.Standing]:
    """The specimens that a slide's label or a bare serial number may mean."""
    if label := re.fullmatch(r"(\d{4})\D(\d{1,6})(?:\D(\d))?", text.strip()):
        row = register.with_serial(store, int(label[1]), int(label[2]))
        return [found for found in row if label[3] is None or found[0].slot == int(label[3])]
    if re.fullmatch(r"\d{1,6}", text.strip()):
        return register.with_serial(store, this_year, int(text))
    return []


def likely_request(store: Store, patient: str, now: datetime) -> Request:
    """What the form starts with: today's batch, and what is known from the last visit."""
    batch = batch_of_day(store, now.date())
    request = Request(batch=batch.batch if batch and not batch.failed else "")
    for last, _ in register.of_patient(store, patient)[:1]:
        request = replace(request, treatment_unit=last.treatment_unit)
        if _is_recent(last, now):
            known = Request.behind(last)
            return replace(known, appearance="unknown", batch=request.batch, xpert="", remarks="")
    return request


def register_specimen(
    store: Store, user: User, patient_code: str, request: Request, now: datetime
) -> Specimen:
    with store.transaction():
        patient = known_patient(store, patient_code)
        if not patient.name:
            raise Refused("This patient's details were erased. Register the patient again.")
        request = _checked(store, request, patient.code)
        year, serial, slot = _place_in_register(store, patient.code, request, now)
        specimen = Specimen(
            specimen=f"{year}-{serial:04}-{slot}",
            year=year,
            serial=serial,
            slot=slot,
            patient=patient.code,
            received_at=now.isoformat(timespec="seconds"),
            registered_by=user.name,
            sex=patient.sex,
            age_years=patient.age_in(now.year),
            **asdict(request),
        )
        store.append(specimen.specimen, specimen, at=now)
    return specimen


def amend_specimen(store: Store, name: str, request: Request) -> None:
    """Mend the request, or name another batch after staining the specimen again."""
    with store.transaction():
        specimen, _ = known_specimen(store, name)
        amended = replace(specimen, **asdict(_checked(store, request, specimen.patient)))
        if amended != specimen:
            store.append(name, amended)


def reject_specimen(store: Store, name: str, reason: str) -> None:
    if not (reason := tidy(reason)):
        raise Refused("A reason is needed. Choose or type one.")
    with store.transaction():
        specimen, release = known_specimen(store, name)
        if release:
            raise Refused("This specimen has a released result. Correct the result instead.")
        if not specimen.rejected:
            reason = without_names(store, reason, specimen.patient)
            store.append(name, replace(specimen, rejected=reason))


def continue_numbering(store: Store, user: User, year: int, serial: int) -> None:
    """Make `serial` the next number, to follow on from a paper register."""
    require_supervisor(user)
    with store.transaction():
        if register.rows_from(store, (year + 1, 0), 1, older=True) >= [(year, serial)]:
            raise Refused("That serial number is not above the last one used. Type a higher one.")
        register.skip_to_serial(store, year, serial)


def _checked(store: Store, request: Request, patient: str) -> Request:
    if request.batch:
        batch_named(store, request.batch)
    follow_up = request.reason == "follow-up"
    if follow_up and request.follow_up_month is None:
        raise Refused("A follow-up needs the month of treatment. Type it and try again.")
    return replace(
        request,
        follow_up_month=request.follow_up_month if follow_up else None,
        treatment_unit=tidy(request.treatment_unit),
        xpert=without_names(store, tidy(request.xpert), patient),
        remarks=without_names(store, tidy(request.remarks), patient),
    )


def _place_in_register(
    store: Store, patient: str, request: Request, now: datetime
) -> tuple[int, int, int]:
    for last, _ in register.of_patient(store, patient)[:1]:
        same = (last.reason, last.follow_up_month) == (request.reason, request.follow_up_month)
        if same and last.slot < SLOTS[-1] and _is_recent(last, now):
            return last.year, last.serial, last.slot + 1
    return now.year, register.next_serial(store, now.year), 1


def _is_recent(specimen: Specimen, now: datetime) -> bool:
    return abs(now - datetime.fromisoformat(specimen.received_at)) <= _ONE_SET_WITHIN
