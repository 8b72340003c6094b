import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import msgspec
import pytest

from tbscreen.core.clinic_records import Release
from tbscreen.core.xray_records import XrayResult
from tbscreen.reports.dhis2 import Dhis2Ids, by_org_unit, data_value_set, import_problems
from tbscreen.reports.fhir import fhir_chunks, fhir_entries
from tbscreen.reports.periods import Period
from tbscreen.reports.standing import results_of
from tbscreen.store.codec import body_of
from tests.reports.clinic import Clinic


def bundle_of(clinic):
    results = (("Hill Clinic", result) for result in results_of(clinic.records))
    return json.loads(b"".join(fhir_chunks(fhir_entries(results))))


def resources(bundle, kind):
    return [one["resource"] for one in bundle["entry"] if one["resource"]["resourceType"] == kind]


def codes(concept):
    return [coding["code"] for coding in concept["coding"]]


def every_case():
    clinic = Clinic()
    for serial, grade in enumerate(
        ["negative", "scanty", "1+", "2+", "3+", "confirmation required"]
    ):
        clinic.slide(serial, grade, sex="female", appearance="saliva")
    clinic.slide(0, "negative", slot=2)
    clinic.release(clinic.register(10, received_at="2026-02-01"), "1+", stain="zn", by=" ")
    clinic.release(clinic.slide(11, "negative"), "2+", version=2, reason="mix\x00up\u00a0<b>\n")
    clinic.register(12, rejected="leaking", received_at="2026-02-01T08:00:00")
    clinic.register(13)
    clinic.slide(14, "negative")
    clinic.register(14, rejected="wrong label")
    clinic.scan("S_1 é", "negative")
    clinic.start_scan("S2")
    clinic.add(clinic.slide(15, "negative"), body_of(clinic.records[-1], Release), grade="4+")
    clinic.release(clinic.register(16), "negative", simulated=True)
    clinic.film("X1", 80, release=True)
    clinic.film("X2", 0)
    clinic.film("X3", None)
    return clinic


def test_each_result_has_its_status_test_code_and_value():
    found = [
        (
            one["status"],
            *codes(one["code"]),
            *codes(one.get("valueCodeableConcept") or one["dataAbsentReason"]),
        )
        for one in resources(bundle_of(every_case()), "Observation")
    ]
    assert found == [
        ("final", "11477-7", "260385009"),
        ("final", "11477-7", "10828004", "scanty"),
        ("final", "11477-7", "441614007"),
        ("final", "11477-7", "441517005"),
        ("final", "11477-7", "441521003"),
        ("final", "11477-7", "419984006"),
        ("final", "94856-2", "260385009"),
        ("final", "647-8", "441614007"),
        ("corrected", "11477-7", "441517005"),
        ("cancelled", "11477-7", "not-performed"),
        ("registered", "11477-7", "temp-unknown"),
        ("entered-in-error", "11477-7", "not-performed"),
        ("preliminary", "11477-7", "260385009"),
        ("preliminary", "11477-7", "419984006"),
        ("preliminary", "11477-7", "error"),
        ("final", "11477-7", "260385009"),
        ("final", "36554-4", "refer"),
        ("preliminary", "36554-4", "do-not-refer"),
        ("cancelled", "36554-4", "not-performed"),
    ]


def test_references_resolve_and_nothing_is_empty_or_given_twice():
    bundle = bundle_of(every_case())
    urls = [entry["request"]["url"] for entry in bundle["entry"]]
    assert len(set(urls)) == len(urls)

    def check(value):
        assert value not in (None, "", [], {})
        if isinstance(value, dict):
            assert value.get("reference", urls[0]) in urls
            value = list(value.values())
        for item in value if isinstance(value, list) else ():
            check(item)

    check(bundle)
    assert bundle_of(Clinic()) == {"resourceType": "Bundle", "type": "transaction"}


def test_a_correction_replaces_the_report_that_it_corrects():
    clinic = Clinic()
    name = clinic.slide(1, "negative")
    (first,) = resources(bundle_of(clinic), "DiagnosticReport")
    clinic.release(name, "1+", version=2, reason="slides swapped")
    (second,) = resources(bundle_of(clinic), "DiagnosticReport")
    assert first["id"] == second["id"]
    assert second["conclusion"] == "Result: positive, 1+. This corrects: negative."


def test_a_film_does_not_erase_the_sex_that_a_smear_gave():
    clinic = Clinic()
    clinic.add("X1", XrayResult("X1", "p1", "xray", "cd" * 32, 50, 80, True, sex="female"))
    clinic.slide(1, "negative", sex="female")
    assert [one["gender"] for one in resources(bundle_of(clinic), "Patient")] == ["female"]


def test_no_typed_remark_or_reason_reaches_a_national_system():
    clinic = Clinic()
    clinic.release(clinic.slide(1, "negative", remarks="Amina"), "1+", version=2, reason="Amina")
    clinic.register(2, rejected="The pot says Amina")
    assert "Amina" not in json.dumps(bundle_of(clinic))


@pytest.mark.system
def test_both_npm_validators_accept_every_kind_of_result(tmp_path):
    shutil.copytree(Path(__file__).parent / "fhir_validators", tmp_path, dirs_exist_ok=True)
    install = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(install, cwd=tmp_path, check=True)
    bundle = bundle_of(every_case())
    good = [bundle, bundle_of(Clinic()), *(entry["resource"] for entry in bundle["entry"])]
    report = resources(bundle, "DiagnosticReport")[0]
    no_status = {key: value for key, value in report.items() if key != "status"}
    no_zone = report | {"issued": "2026-02-03T09:00:00"}
    output = subprocess.check_output(
        ["node", "validate.cjs"],
        cwd=tmp_path,
        input=json.dumps([*good, no_status, no_zone]).encode(),
    )
    *verdicts, of_no_status, of_no_zone = json.loads(output)
    assert verdicts == [{"medplum": [], "schema": []}] * len(good)
    assert of_no_status["medplum"]
    assert of_no_zone["schema"]


IDS = {
    "data_set": "DataSet0001",
    "elements": {"diagnosis_patients": "Element0001", "rejected": "Element0002.Category001"},
    "facilities": [
        {"station": "hill 1", "org_unit": "OrgUnit0001"},
        {"station": "Hill 2", "org_unit": "OrgUnit0001"},
    ],
}


def test_stations_of_one_facility_are_added_up_and_one_without_any_is_named():
    ids = msgspec.convert(IDS, Dhis2Ids)
    stations = {name: Counter(diagnosis_patients=4) for name in ("Hill 1", "Hill 2", "Lake")}
    totals, unplaced = by_org_unit(ids, stations)
    sent = data_value_set(ids, Period.parse("202601"), totals)
    assert unplaced == ["Lake"]
    assert (sent["dataSet"], sent["period"], sent["orgUnit"]) == (
        "DataSet0001",
        "202601",
        "OrgUnit0001",
    )
    assert [
        (one["dataElement"], one.get("categoryOptionCombo"), one["value"])
        for one in sent["dataValues"]
    ] == [
        ("Element0001", None, "8"),
        ("Element0002", "Category001", "0"),
    ]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"elements": {"positives": "Element0001"}}, "no count 'positives'"),
        ({"elements": {"rejected": "Element0001", "films": "Element0001"}}, "same data element"),
        ({"facilities": IDS["facilities"] * 2}, "listed twice"),
        ({"data_set": "short"}, "data_set"),
    ],
)
def test_ids_that_would_misplace_a_count_are_refused(change, complaint):
    with pytest.raises(msgspec.ValidationError, match=complaint):
        msgspec.convert(IDS | change, Dhis2Ids)


COUNTED = {"importCount": {"imported": 0, "updated": 0, "ignored": 2, "deleted": 0}}
CONFLICTED = COUNTED | {"conflicts": [{"object": "202601", "value": "Period is locked"}]}


@pytest.mark.parametrize(
    ("status", "reply", "problems"),
    [
        (200, COUNTED, []),
        (200, {"status": "OK", "response": COUNTED}, []),
        (409, {"status": "WARNING", "response": COUNTED}, []),
        (200, CONFLICTED, ["202601: Period is locked"]),
        (409, {"status": "WARNING", "response": CONFLICTED}, ["202601: Period is locked"]),
        (200, COUNTED | {"status": "ERROR", "description": "Failed"}, ["HTTP 200: Failed"]),
        (401, {"status": "ERROR", "message": "Unauthorized"}, ["HTTP 401: Unauthorized"]),
        (200, {"response": {"jobType": "DATAVALUE_IMPORT"}}, ["HTTP 200: no import summary"]),
        (200, "<html>Log in</html>", ["HTTP 200: no import summary"]),
    ],
)
def test_a_dhis2_reply_is_judged_by_its_conflicts_and_not_by_its_status(status, reply, problems):
    content = reply if isinstance(reply, str) else json.dumps(reply)
    assert import_problems(status, content.encode()) == problems
