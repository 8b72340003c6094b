"""Results as FHIR R4 transactions.

Ids come from the result's key and every entry is a PUT, so a resend or a correction replaces what
the server holds.
"""

import json
import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from tbscreen.core.grading import Grade
from tbscreen.core.sequential import Decision
from tbscreen.reports.periods import moment
from tbscreen.reports.results import Film, Smear, Status

Json = dict[str, Any]

LOINC = "http://loinc.org"
SNOMED = "http://snomed.info/sct"
LOCAL = "urn:tbscreen:codes"
_HL7 = "http://terminology.hl7.org/CodeSystem"
_IDS = uuid.UUID("6f1d5c1e-8a0b-4a53-9a35-0c7b1f4e2d90")

_STATUSES = {
    Status.WAITING: "registered",
    Status.PRELIMINARY: "preliminary",
    Status.FINAL: "final",
    Status.CORRECTED: "corrected",
    Status.REJECTED: "cancelled",
}
_DECISIONS = {
    Decision.NEGATIVE: "260385009",
    Decision.POSITIVE: "10828004",
    Decision.INCONCLUSIVE: "419984006",
}
# Out of three pluses; the better-known 260347006 and its neighbours are out of four.
_PLUSES = {Grade.ONE_PLUS: "441614007", Grade.TWO_PLUS: "441517005", Grade.THREE_PLUS: "441521003"}
_CONTROL_CHARACTERS = dict.fromkeys(range(32), " ")


def fhir_chunks(entries: Iterable[Json]) -> Iterator[bytes]:
    """One transaction Bundle in pieces, so that a country's results need not fit in memory."""
    yield b'{"resourceType":"Bundle","type":"transaction"'
    count = 0
    for count, entry in enumerate(entries, 1):
        yield (b',"entry":[\n' if count == 1 else b",\n") + msgspec.json.encode(entry)
    yield b"\n]}\n" if count else b"}\n"


def fhir_entries(results: Iterable[tuple[str, Smear | Film]]) -> Iterator[Json]:
    """Entries for results paired with their stations' names. Give each station's together."""
    for site, own in groupby(results, key=itemgetter(0)):
        seen: set[str] = set()  # a transaction may hold a resource only once
        for resource in (one for _, result in own for one in _resources(site, result)):
            if resource["id"] not in seen:
                if resource["resourceType"] in ("Patient", "Device"):
                    seen.add(resource["id"])
                yield {
                    "fullUrl": f"urn:uuid:{resource['id']}",
                    "resource": _pruned(resource),
                    "request": {
                        "method": "PUT",
                        "url": _address(resource),
                    },
                }


def transaction_problem(http_status: int, content: bytes, entries: int) -> str:
    """Why a transaction of so many entries was not stored, or "" if each one was."""
    try:
        reply = json.loads(content)
        if reply["resourceType"] == "OperationOutcome":
            issue = min(reply["issue"], key=lambda one: one["severity"] not in ("error", "fatal"))
            why = issue.get("diagnostics") or issue.get("details", {}).get("text") or issue["code"]
            return f"HTTP {http_status}: {why}"
        statuses = [str(entry["response"]["status"]) for entry in reply["entry"]]
        if http_status == 200 and reply["type"] == "transaction-response":
            if failed := [status for status in statuses if not status.startswith("2")]:
                return f"an entry was answered with {failed[0]}"
            if len(statuses) == entries:
                return ""
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    return f"HTTP {http_status}: the reply does not confirm the transaction"


def _resources(site: str, result: Smear | Film) -> list[Json]:
    patient, device = _patient(site, result), _device(site, result)
    specimen = _specimen(site, result, patient) if isinstance(result, Smear) else None
    signed = result.versions[-1] if result.released else None
    withdrawn = result.status is Status.REJECTED and result.versions
    test_data = [{"system": f"{_HL7}/v3-ActReason", "code": "HTEST"}]
    shared = {
        "meta": {"security": test_data} if result.simulated else None,
        "status": "entered-in-error" if withdrawn else _STATUSES[result.status],
        "code": _test_code(result),
        "subject": _reference(patient),
        "effectiveDateTime": result.day.isoformat(),
        "issued": _instant(signed.at if signed else result.changed_at),
        "performer": [{"display": site}],
    }
    observation = _resource("Observation", site, result.key) | shared
    category = "laboratory" if specimen else "imaging"
    observation |= {
        "category": [_concept(f"{_HL7}/observation-category", category)],
        "specimen": _reference(specimen),
        "device": _reference(device),
    }
    observation |= _smear_value(result) if isinstance(result, Smear) else _film_value(result)
    report = _resource("DiagnosticReport", site, result.key) | shared
    report |= {
        "identifier": [{"system": "urn:tbscreen:result", "value": result.key}],
        "category": [_concept(f"{_HL7}/v2-0074", "MB" if specimen else "RAD")],
        "specimen": [_reference(specimen)],
        "result": [_reference(observation)],
        "resultsInterpreter": [{"display": signed.release.released_by}] if signed else None,
        "conclusion": _conclusion(result),
    }
    return [one for one in (patient, device, specimen, observation, report) if one]


def _patient(site: str, result: Smear | Film) -> Json | None:
    if not result.patient:
        return None
    request = result.specimen if isinstance(result, Smear) else result.proposal
    return _resource("Patient", site, result.station, result.patient) | {
        "identifier": [{"system": "urn:tbscreen:patient", "value": result.patient}],
        "gender": request.sex if request else None,
    }


def _device(site: str, result: Smear | Film) -> Json | None:
    if not (proposal := result.proposal):
        return None
    return _resource("Device", site, result.station, proposal.bundle_sha256) | {
        "serialNumber": result.station,
        "deviceName": [{"name": f"tbscreen at {site}", "type": "user-friendly-name"}],
        "version": [
            {"type": {"text": "model"}, "value": f"{proposal.bundle} {proposal.bundle_sha256}"}
        ]
        if proposal.bundle_sha256.strip()
        else None,
    }


def _specimen(site: str, smear: Smear, patient: Json | None) -> Json:
    resource = _resource("Specimen", site, smear.key) | {
        "accessionIdentifier": {"value": smear.name},
        "type": _concept(SNOMED, "119334006", "Sputum specimen"),
        "subject": _reference(patient),
    }
    if specimen := smear.specimen:
        resource |= {
            "status": "unsatisfactory" if specimen.rejected else None,
            "receivedTime": _instant(specimen.received_at) or smear.day.isoformat(),
            "condition": [{"text": specimen.appearance}] * (specimen.appearance != "unknown"),
        }
    return resource


def _test_code(result: Smear | Film) -> Json:
    if isinstance(result, Film):
        return _concept(LOINC, "36554-4", "Chest X-ray, triage for tuberculosis")
    if (finding := result.finding) and finding.stain == "zn":
        return _concept(LOINC, "647-8", "Sputum smear, Ziehl-Neelsen stain")
    second = result.specimen and result.specimen.slot == 2
    return _concept(LOINC, "94856-2" if second else "11477-7", "Sputum smear, acid-fast stain")


def _smear_value(smear: Smear) -> Json:
    if not (finding := smear.finding):
        reason = "not-performed" if smear.status is Status.REJECTED else "temp-unknown"
        return _absent("error" if smear.unreadable else reason)
    code = _DECISIONS[finding.decision]
    if finding.decision is Decision.POSITIVE:
        code = _PLUSES.get(finding.grade, code)
    value = _concept(SNOMED, code, _text(smear))
    if finding.decision is Decision.POSITIVE and finding.grade is Grade.SCANTY:
        value["coding"].append({"system": LOCAL, "code": "scanty"})
    components = _component("bacilli", "Bacilli counted", finding.bacilli, "{count}")
    components += _component("area", "Area examined", smear.area_mm2, "mm2")
    return {
        "valueCodeableConcept": value,
        "method": {"text": f"{finding.stain} {finding.scale}"},
        "component": components,
    }


def _film_value(film: Film) -> Json:
    if film.decision == "inconclusive":
        return _absent("error" if film.unreadable else "not-performed")
    components = []
    if proposal := film.proposal:
        components += _component("xray-score", "Triage score", proposal.score, "{score}")
        components += _component("xray-threshold", "Threshold", proposal.threshold, "{score}")
    value = _concept(LOCAL, film.decision.replace(" ", "-"), film.decision)
    return {"valueCodeableConcept": value, "component": components}


def _text(result: Smear | Film) -> str:
    if isinstance(result, Film):
        return result.decision
    if not (finding := result.finding):
        return "no result"
    # A machine may call a slide negative despite a few objects, or decide before it can grade.
    graded = finding.decision is Decision.POSITIVE and finding.grade.is_positive
    pending = finding.decision is Decision.INCONCLUSIVE and finding.grade is Grade.CONFIRM
    text = f"{finding.decision}, {finding.grade}" if graded or pending else str(finding.decision)
    return f"{text} (provisional)" if finding.provisional else text


def _conclusion(result: Smear | Film) -> str:
    """What staff typed is left out, since it may name somebody."""
    if result.status is Status.REJECTED:
        film = result.proposal if isinstance(result, Film) else None
        why = film.refusal if film else "the specimen was rejected"
        return f"Not examined: {why}. This is not a negative result."
    parts = [f"Result: {_text(result)}."]
    if result.status is Status.PRELIMINARY:
        parts.append("Nobody has released this result.")
    if result.status is Status.CORRECTED and (earlier := result.versions[:-1]):
        parts.append(f"This corrects: {_text(replace(result, versions=earlier))}.")
    if result.simulated:
        parts.append("Simulated or replayed pictures: this is not a patient's result.")
    if result.doubted:
        parts.append("A later scan of this slide was positive, and has not been released.")
    if result.twin:
        parts.append("Another result from this station has the same number; check the patient.")
    return " ".join(parts)


def _resource(kind: str, *names: str) -> Json:
    return {"resourceType": kind, "id": str(uuid.uuid5(_IDS, repr((kind, *names))))}


def _address(resource: Json) -> str:
    return f"{resource['resourceType']}/{resource['id']}"


def _reference(resource: Json | None) -> Json | None:
    return {"reference": _address(resource)} if resource else None


def _concept(system: str, code: str, text: str = "") -> Json:
    return {"coding": [{"system": system, "code": code}], "text": text}


def _absent(reason: str) -> Json:
    return {"dataAbsentReason": _concept(f"{_HL7}/data-absent-reason", reason)}


def _component(code: str, text: str, value: float | None, unit: str) -> list[Json]:
    quantity = {"value": value, "system": "http://unitsofmeasure.org", "code": unit}
    return (
        [] if value is None else [{"code": _concept(LOCAL, code, text), "valueQuantity": quantity}]
    )


def _instant(text: str) -> str | None:
    """FHIR allows no time without a zone, and no zone beyond 14 hours."""
    time = moment(text)
    if time is None or time.tzinfo is None or not 1 < time.year < 9999:
        return None
    return time.astimezone(UTC).isoformat(timespec="seconds")


def _pruned(value: Any) -> Any:
    """FHIR forbids nulls, control characters, and empty text, lists and objects."""
    if isinstance(value, str):
        return " ".join(value.translate(_CONTROL_CHARACTERS).replace("\ufeff", "").split()) or None
    if isinstance(value, dict):
        kept = {}
        for key, item in value.items():
            # Most values are plain text, and a call for each is half the cost of an export.
            plain = type(item) is str and item.isprintable()
            if (item := item.strip() or None if plain else _pruned(item)) is not None:
                kept[key] = item
        return kept or None
    if isinstance(value, list):
        return [item for item in map(_pruned, value) if item is not None] or None
    return value
