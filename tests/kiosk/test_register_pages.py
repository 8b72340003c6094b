import re
from datetime import timedelta

import msgspec

from tbscreen.core.clinic_records import Release
from tbscreen.core.grading import Grade
from tbscreen.kiosk.pages.reports import ROWS_A_PAGE
from tbscreen.reports.periods import Period
from tbscreen.station import clock
from tbscreen.sync.feedback import Feedback, RecheckedSlide
from tests.kiosk import rig


def by_eye(client, specimen, version, grade, **more):
    url = f"/specimens/{specimen}/by-eye"
    return client.submit(url, on=url, grade=grade, scale="who-fm-200x", version=version, **more)


def test_the_machines_proposal_never_prints_as_a_result(client, desk):
    desk.scan(specimen := desk.specimen(), candidates=90)
    slip = client.words(f"/specimens/{specimen}/slip")
    assert "Not final" in slip
    for page in (slip, client.words("/register")):
        assert "Not released" in page
        assert not re.search(r"Final result|Positive|1\+", page)


def test_a_result_is_corrected_twice_after_printing_and_every_version_remains(client, desk):
    slip = f"/specimens/{(specimen := desk.specimen())}/slip"
    by_eye(client, specimen, 1, "negative")
    first, second = (rig.words_of(client.submit(slip)) for _ in range(2))
    assert ("Final result" in first, "Reprint" in first, "Reprint" in second) == (True, False, True)
    assert "Tell the clinician" in by_eye(client, specimen, 2, "2+", why="Read again").text
    by_eye(client, specimen, 3, "scanty", bacilli="12", why_typed="Recount")
    corrected = rig.words_of(client.submit(slip))
    assert "Positive, scanty (12)" in corrected
    assert "Replaces the earlier result (Positive, 2+). Reason: Recount" in corrected
    assert "Reprint" not in corrected
    versions = [one.grade for one in desk.store.bodies(Release, specimen)]
    assert versions == [Grade.NEGATIVE, Grade.TWO_PLUS, Grade.SCANTY]
    assert "Negative Version 1" in client.words(f"/specimens/{specimen}")


def test_the_rest_means_only_the_pictures_on_the_page_and_a_review_resumes(home, desk):
    scan = desk.scan(desk.specimen(), candidates=13)
    url = f"/review/{scan.name}"
    with rig.running_app(home) as app:
        (client := app.test_client()).sign_in()
        shown = re.findall(r'name="(\d+)" value=""', client.get(url).text)
        client.submit(url, page=0, rest="not", **dict.fromkeys(shown, ""))
    with rig.running_app(home) as app:
        (client := app.test_client()).sign_in()
        assert "Page 2 of 2" in client.words(url)
        release = f"/release/{scan.name}"
        assert 'form="form"' not in client.get(release).text
        forced = client.submit(release, on=release, version=1, bacilli=1, why="Debris")
        assert "not been looked at" in forced.text
    assert desk.case(scan.started.specimen).released is None


def test_a_failed_control_is_explained_on_the_release_page(client, desk):
    scan = desk.scan(desk.specimen(batch=desk.batch(negative=Grade.SCANTY)))
    page = client.get(f"/review/{scan.name}", follow_redirects=True)
    assert "Stain a new smear in a new batch" in page.text
    assert 'form="form"' not in page.text
    assert "Negative" not in page.text
    assert "Control failed" in client.words("/")


def test_a_result_stops_printing_as_final_once_its_control_is_amended_to_a_failure(client, desk):
    desk.by_eye(specimen := desk.specimen(batch=(batch := desk.batch())))
    client.submit(f"/batches/{batch}", positive="negative", negative="negative", why="Read again")
    assert "Do not rely" in client.words(f"/specimens/{specimen}")
    assert "In doubt" in client.words("/register")
    assert f"{specimen} Test patient" in client.words("/specimens")
    slip = client.words(f"/specimens/{specimen}/slip")
    assert ("Do not rely" in slip, "Final result" in slip) == (True, False)


def test_an_old_auramine_slide_is_warned_of(client, desk):
    specimen = desk.specimen(batch=desk.batch(at=clock.now() - timedelta(hours=30)))
    assert "Auramine fades" in client.words(f"/specimens/{specimen}")
    assert "Auramine fades" in client.words(f"/release/{desk.scan(specimen).name}")


def test_a_refused_form_keeps_what_was_typed_but_no_pin(client):
    typed = {"name": "Kept name", "sex": "female", "age": "300"}
    page = client.submit("/patients/new", on="/patients/new", **typed).text
    assert "That is not an age" in page
    assert 'value="Kept name"' in page
    assert re.search(r'value="female"[^>]*checked', page)
    pins = {"pin": "519077", "pin_again": "519078"}
    page = client.submit("/users/new", on="/users/new", name="N", role="technician", **pins).text
    assert "PINs differ" in page
    assert "51907" not in page


def test_paging_through_the_register_shows_each_row_once_both_ways(client, desk):
    with desk.store.transaction():
        rows = [desk.specimen(batch="")[:-2] for _ in range(2 * ROWS_A_PAGE + 3)]

    def walk(url, button):
        page = client.get(url).text
        onward = re.search(rf'href="([^"]*)">(?:(?!<a ).)*<span>{button}<', page)
        shown = re.findall(r'class="serial short">(.*?)<', page)
        return [(url, shown), *(walk(onward[1], button) if onward else [])]

    back = walk("/register", "Older")
    assert [row for _, shown in back for row in shown] == rows[::-1]
    assert [shown for _, shown in walk(back[-1][0], "Newer")] == [shown for _, shown in back[::-1]]


def test_csv_is_downloaded_or_written_to_usb_and_a_missing_drive_is_named(client, desk, usb):
    desk.by_eye(desk.specimen(desk.patient("=1+1")))
    client.submit("/export/register", on="/export")
    (written,) = usb.iterdir()
    assert written.read_bytes() == client.get("/export/register.csv").data
    assert b",'=1+1," in written.read_bytes()
    written.unlink()
    usb.rmdir()
    assert "No USB drive" in client.submit("/export/register", on="/export").text


def test_a_damaged_store_is_reported_on_the_screen(client, home):
    home.store_path.write_bytes(b"\xa5" * 8192)
    assert "records are damaged" in client.words("/")


def test_a_negative_stops_printing_as_final_once_a_rescan_finds_candidates(client, desk):
    desk.by_eye(specimen := desk.specimen())
    desk.scan(specimen, candidates=90)
    assert "found since" in client.words(f"/specimens/{specimen}")
    assert "In doubt" in client.words("/specimens")
    assert "In doubt" in client.words(f"/patients/{desk.case(specimen).specimen.patient}")
    assert "Slides to read 1" in client.words("/")
    slip = client.words(f"/specimens/{specimen}/slip")
    assert ("Not final" in slip, "Final result" in slip) == (True, False)


def test_a_rescan_that_agrees_needs_no_correction_unless_the_machine_called_it_positive(
    client, desk
):
    desk.by_eye(specimen := desk.specimen())
    desk.review(clean := desk.scan(specimen, candidates=1), rejected=[0])
    assert "which stands" in client.words(f"/release/{clean.name}")
    assert "Final result" in client.words(f"/specimens/{specimen}/slip")
    desk.review(dirty := desk.scan(specimen, candidates=90), rejected=range(90))
    assert "which stands" not in client.words(f"/release/{dirty.name}")
    assert "In doubt" in client.words("/specimens")
    desk.release(dirty, 2, "Debris")
    assert "In doubt" not in client.words("/specimens")


def recheck(desk, *found):
    period = str(Period.quarter_of(clock.now()))
    feedback = Feedback(period, "Lab", slides=(RecheckedSlide(*found),))
    message = "1", Feedback.kind, msgspec.json.encode(feedback)
    with desk.store.transaction():
        desk.store.db.execute(
            "INSERT INTO lab_messages (name, kind, body) VALUES (?, ?, ?)", message
        )


def test_a_positive_that_the_lab_could_not_find_again_may_be_upheld(client, desk):
    desk.by_eye(specimen := desk.specimen(), Grade.ONE_PLUS)
    recheck(desk, specimen, Grade.ONE_PLUS, Grade.NEGATIVE, "HFP")
    assert "In doubt" in client.words("/specimens")
    desk.by_eye(specimen, Grade.ONE_PLUS, 2, reason="Faded before the recheck")
    assert "In doubt" not in client.words("/specimens")


def test_a_false_negative_found_by_the_lab_is_in_doubt_until_it_is_amended(client, desk):
    desk.by_eye(specimen := desk.specimen())
    recheck(desk, specimen, Grade.NEGATIVE, Grade.TWO_PLUS, "HFN")
    desk.by_eye(specimen, version=2, reason="Read again")
    slip = f"/specimens/{specimen}/slip"
    assert re.search("Not final .*Recall the patient", client.words(slip))
    assert "In doubt" in client.words("/specimens")
    by_eye(client, specimen, 3, "2+", why="Read again")
    assert "Not final" not in client.words(slip)
    assert "Every specimen has a result" in client.words("/specimens")


def test_the_rest_on_a_page_left_open_spares_a_bacillus_confirmed_since(client, desk):
    desk.review(scan := desk.scan(desk.specimen(), candidates=2), confirmed=[1])
    client.submit(f"/review/{scan.name}", page=0, rest="not", **{"0": "", "1": ""})
    assert desk.review(scan).verdicts == {0: False, 1: True}


def test_a_new_batch_offers_the_slides_that_need_staining_again(client, desk):
    faded = desk.specimen(batch=desk.batch(at=clock.now() - timedelta(hours=30)))
    failed, fresh = desk.specimen(batch=desk.batch(negative=Grade.SCANTY)), desk.specimen()
    offered = client.words("/batches/new")
    assert [one in offered for one in (faded, failed, fresh)] == [True, True, False]
