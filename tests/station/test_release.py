from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbscreen.core.clinic_records import Release, Review
from tbscreen.core.grading import SCALES, Grade
from tbscreen.core.sequential import Decision, Evidence
from tbscreen.station import clock
from tbscreen.station.batches import record_controls
from tbscreen.station.doubts import Doubts
from tbscreen.station.entry import Refused
from tbscreen.station.release import release_scan
from tbscreen.station.review import Reading
from tbscreen.station.site import Site
from tbscreen.station.specimens import Request, amend_specimen, reject_specimen
from tbscreen.store.database import Store
from tbscreen.store.gallery import unpack_gallery
from tbscreen.store.verify import problems_in
from tests.station.desk import LENGTH_UM2, SUPERVISOR, TECHNICIAN, Desk


@pytest.fixture
def desk(tmp_path):
    with Store(tmp_path / "station.sqlite") as store:
        yield Desk(store)
        assert list(problems_in(store)) == []


def test_a_clean_length_is_released_as_negative_with_its_batch_and_area(desk):
    specimen = desk.specimen()
    release = desk.release(desk.scan(specimen))
    assert (release.decision, release.grade) == (Decision.NEGATIVE, Grade.NEGATIVE)
    assert (release.area_um2, release.batch) == (LENGTH_UM2, desk.case(specimen).batch.batch)
    assert desk.case(specimen).released == release


def test_one_unseen_candidate_stops_a_negative(desk):
    scan = desk.scan(desk.specimen(), candidates=3)
    assert desk.review(scan, rejected=[0, 1]).decision is Decision.INCONCLUSIVE
    with pytest.raises(Refused, match="not been looked at"):
        desk.release(scan)
    desk.review(scan, rejected=[2])
    assert desk.release(scan).decision is Decision.NEGATIVE


def test_no_verdicts_give_a_negative_unless_they_reject_everything_in_a_whole_length(desk):
    stored = desk.scan(desk.specimen())

    @given(
        st.sampled_from(sorted(SCALES)),
        st.lists(st.sampled_from([True, False, False, None]), max_size=40),
        st.integers(0, 5 * LENGTH_UM2),
        st.booleans(),
    )
    def check(scale, marks, area_um2, finished):
        result = replace(stored.result, evidence=Evidence(1, area_um2, len(marks)))
        verdicts = {number: mark for number, mark in enumerate(marks) if mark is not None}
        reading = Reading(
            replace(stored, result=result, finished=finished), SCALES[scale], verdicts
        )
        clean = all(mark is False for mark in marks)
        whole = finished and area_um2 >= SCALES[scale].length_um2
        assert (reading.decision is Decision.NEGATIVE) == (clean and whole)
        assert marks.count(True) <= reading.bacilli <= len(marks) - marks.count(False)
        if reading.estimated:
            assert reading.decision is Decision.POSITIVE

    check()


@pytest.mark.parametrize("doubt", [{"area_um2": LENGTH_UM2 - 1}, {"pixel_size_guessed": True}])
def test_too_little_or_unknown_area_is_released_only_as_inconclusive(desk, doubt):
    release = desk.release(desk.scan(desk.specimen(), **doubt))
    assert (release.decision, release.grade) == (Decision.INCONCLUSIVE, Grade.INCOMPLETE)


def test_rejecting_all_that_stopped_a_scan_early_gives_no_negative(desk):
    scan = desk.scan(desk.specimen(), candidates=200, area_um2=5_000_000)
    desk.review(scan, rejected=range(200))
    assert desk.release(scan).grade is Grade.INCOMPLETE


def test_an_interrupted_scan_cannot_be_released(desk):
    with pytest.raises(Refused, match="interrupted"):
        desk.release(desk.scan(desk.specimen(), finished=False))


@pytest.mark.parametrize(
    ("controls", "cause"),
    [
        ((Grade.NEGATIVE, Grade.NEGATIVE), "failed"),
        ((Grade.ONE_PLUS, Grade.SCANTY), "failed"),
        ((Grade.ONE_PLUS, None), "not been read"),
        ((None, Grade.NEGATIVE), "not been read"),
        (None, "no stain batch"),
    ],
)
def test_a_failed_or_missing_control_withholds_results_by_scan_and_by_eye(desk, controls, cause):
    specimen = desk.specimen(batch=desk.batch(*controls) if controls else "")
    for grade in (Grade.NEGATIVE, Grade.TWO_PLUS):
        with pytest.raises(Refused, match=cause):
            desk.by_eye(specimen, grade)
    with pytest.raises(Refused, match=cause):
        desk.release(desk.scan(specimen))
    assert desk.case(specimen).released is None


def test_a_result_can_be_withdrawn_after_its_control_is_found_to_have_failed(desk):
    batch = desk.batch()
    desk.by_eye(specimen := desk.specimen(batch=batch))
    record_controls(desk.store, SUPERVISOR, batch, Grade.NEGATIVE, Grade.NEGATIVE, "misread")
    withdrawn = desk.by_eye(specimen, Grade.INCOMPLETE, version=2, reason="control failed")
    assert withdrawn.decision is Decision.INCONCLUSIVE


def test_a_failed_control_is_changed_only_by_a_supervisor_with_a_reason(desk):
    batch, passing = desk.batch(positive=Grade.NEGATIVE), (Grade.ONE_PLUS, Grade.NEGATIVE)
    with pytest.raises(Refused, match="supervisor"):
        record_controls(desk.store, TECHNICIAN, batch, *passing, "typing error")
    with pytest.raises(Refused, match="reason"):
        record_controls(desk.store, SUPERVISOR, batch, *passing)
    assert record_controls(desk.store, SUPERVISOR, batch, *passing, "typing error").passed


def test_a_scan_from_a_failed_batch_is_not_rescued_by_naming_another_batch(desk):
    specimen = desk.specimen(batch=desk.batch(positive=Grade.NEGATIVE))
    scan = desk.scan(specimen)
    amend_specimen(desk.store, specimen, Request(batch=""))
    amend_specimen(desk.store, specimen, Request(batch=desk.batch()))
    with pytest.raises(Refused, match="earlier staining"):
        desk.release(scan)
    assert desk.release(desk.scan(specimen)).decision is Decision.NEGATIVE


def test_a_slide_scanned_before_its_batch_was_entered_takes_that_batch(desk):
    scan = desk.scan(specimen := desk.specimen(batch=""))
    amend_specimen(desk.store, specimen, Request(batch=desk.batch()))
    assert desk.release(scan).decision is Decision.NEGATIVE


def test_a_scan_from_hours_before_a_batch_was_stained_gives_no_negative_under_its_controls(desk):
    scan = desk.scan(specimen := desk.specimen(batch=""))
    later = desk.batch(at=clock.now() + timedelta(hours=2))
    amend_specimen(desk.store, specimen, Request(batch=later))
    with pytest.raises(Refused, match="older than its stain batch"):
        desk.release(scan)


def test_a_model_for_another_stain_releases_nothing(desk):
    with pytest.raises(Refused, match="another stain"):
        desk.release(desk.scan(desk.specimen(batch=desk.batch(stain="zn"))))


def test_scanning_again_does_not_shake_off_the_first_scans_candidates(desk):
    first = desk.scan(specimen := desk.specimen(), candidates=2, area_um2=10**6, finished=False)
    second = desk.scan(specimen)
    with pytest.raises(Refused, match="Another scan"):
        desk.release(second, reason="looks clean")
    desk.review(first, confirmed=[0], rejected=[1])
    with pytest.raises(Refused, match="reason"):
        desk.release(second)
    desk.review(first, rejected=[0])
    assert desk.release(second).decision is Decision.NEGATIVE
    assert [review.rejected for review in desk.store.bodies(Review, specimen)] == [(0, 1)]


def test_overruling_the_machine_takes_a_reason_and_keeps_both_results(desk):
    scan = desk.scan(specimen := desk.specimen(), candidates=90)
    with pytest.raises(Refused, match="reason"):
        desk.by_eye(specimen)
    desk.review(scan, rejected=range(90))
    with pytest.raises(Refused, match="reason"):
        desk.release(scan)
    assert desk.release(scan, reason="crystals").decision is Decision.NEGATIVE
    assert desk.case(specimen).readings[0].scan.result.decision is Decision.POSITIVE


@pytest.mark.parametrize(
    ("confirmed", "grade"), [(4, Grade.CONFIRM), (5, Grade.SCANTY), (50, Grade.ONE_PLUS)]
)
def test_the_grade_follows_the_confirmed_count(desk, confirmed, grade):
    scan = desk.scan(desk.specimen(), candidates=60)
    desk.review(scan, confirmed=range(confirmed), rejected=range(confirmed, 60))
    release = desk.release(scan)
    assert (release.grade, release.bacilli, release.estimated) == (grade, confirmed, False)


def test_a_heavy_positive_needs_only_ten_confirmed_and_is_marked_as_an_estimate(desk):
    scan = desk.scan(desk.specimen(), candidates=2000, fields=4)
    assert not desk.review(scan, confirmed=range(9), rejected=range(10, 40)).is_sufficient
    desk.review(scan, confirmed=[9])
    release = desk.release(scan)
    assert (release.grade, release.bacilli, release.estimated) == (Grade.TWO_PLUS, 500, True)
    (record,) = desk.store.records(kind=Review.kind)
    crops = unpack_gallery(desk.store.blob(record.attachments[0]))
    assert crops
    assert {crop.candidate for crop in crops} <= set(range(40))


def test_a_site_may_grade_on_the_older_scale(desk):
    desk.site = Site(fluorescence_scale="older")
    scan = desk.scan(desk.specimen(), candidates=2)
    desk.review(scan, confirmed=[0, 1])
    release = desk.release(scan)
    assert (release.grade, release.scale) == (Grade.SCANTY, "older-fm-200x")


def test_what_is_signed_is_the_count_that_was_shown(desk):
    scan = desk.scan(desk.specimen(), candidates=6)
    desk.review(scan, confirmed=range(6))
    with pytest.raises(Refused, match="out of date"):
        release_scan(desk.store, desk.site, TECHNICIAN, scan, bacilli=0, version=1)


def test_releasing_twice_makes_one_record_and_a_stale_page_cannot_overwrite_it(desk):
    scan = desk.scan(specimen := desk.specimen())
    assert desk.release(scan) == desk.release(scan)
    with pytest.raises(Refused, match="just been released"):
        desk.by_eye(specimen, Grade.TWO_PLUS, reason="by eye")
    assert len(desk.store.bodies(Release, specimen)) == 1


def test_a_correction_takes_a_reason_and_a_released_specimen_cannot_be_rejected(desk):
    desk.by_eye(specimen := desk.specimen(), Grade.ONE_PLUS)
    with pytest.raises(Refused, match="reason"):
        desk.by_eye(specimen, version=2, reason="  ")
    with pytest.raises(Refused, match="Correct the result"):
        reject_specimen(desk.store, specimen, "leaked")


def test_a_rejected_specimen_gets_no_result(desk):
    reject_specimen(desk.store, specimen := desk.specimen(), "leaked")
    with pytest.raises(Refused, match="rejected"):
        desk.by_eye(specimen)


@pytest.mark.parametrize("count", [None, 4, 50])
def test_scanty_by_eye_needs_a_count_that_is_scanty(desk, count):
    with pytest.raises(Refused, match="5 to 49"):
        desk.by_eye(desk.specimen(), Grade.SCANTY, bacilli=count)


def test_a_release_from_simulated_pictures_says_so(desk):
    assert desk.release(desk.scan(desk.specimen(), camera="simulated")).simulated
    assert not desk.release(desk.scan(desk.specimen())).simulated


def test_faded_auramine_gives_a_positive_but_no_negative_until_it_is_stained_again(desk):
    old = desk.batch(at=clock.now() - timedelta(hours=25))
    with pytest.raises(Refused, match="fades"):
        desk.release(desk.scan(specimen := desk.specimen(batch=old)), reason="looks clean")
    amend_specimen(desk.store, specimen, Request(batch=desk.batch()))
    assert desk.release(desk.scan(specimen)).decision is Decision.NEGATIVE
    desk.review(scan := desk.scan(desk.specimen(batch=old), candidates=9), confirmed=range(9))
    assert desk.release(scan).decision is Decision.POSITIVE


def test_a_negative_by_eye_entered_after_auramine_has_faded_takes_a_reason(desk):
    old = clock.now() - timedelta(hours=25)
    with pytest.raises(Refused, match="reason"):
        desk.by_eye(specimen := desk.specimen(batch=desk.batch(at=old)))
    desk.by_eye(specimen, reason="Read in time")
    desk.by_eye(desk.specimen(batch=desk.batch(stain="zn", at=old)), scale="who-zn-1000x")


def test_candidates_found_after_a_negative_put_it_in_doubt_until_they_are_settled(desk):
    def in_doubt():
        return Doubts(desk.store, desk.site).about(desk.case(specimen).released)

    first = desk.scan(specimen := desk.specimen(), candidates=3)
    desk.review(first, confirmed=[0], rejected=[1])
    desk.by_eye(specimen, reason="Checked by eye")
    assert not in_doubt(), "the reader knew of these"
    desk.review(first, confirmed=[1])
    assert in_doubt()
    desk.review(first, rejected=[0, 1, 2])
    second = desk.scan(specimen, candidates=2, finished=False)
    assert in_doubt()
    desk.review(second, rejected=[0, 1])
    assert not in_doubt()


def test_a_faded_slide_is_not_scanned_further(desk):
    def can_extend(hours):
        specimen = desk.specimen(batch=desk.batch(at=clock.now() - timedelta(hours=hours)))
        scan, case = desk.scan(specimen, area_um2=10**6), desk.case(specimen)
        return case.can_extend(case.reading(scan.name))

    assert (can_extend(23), can_extend(25)) == (True, False)
