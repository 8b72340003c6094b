"""Blinded rechecking: draw a sample, collect readings, and tell the station what was found."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from tbscreen.core.errors import BadInput
from tbscreen.core.grading import Grade
from tbscreen.reports.periods import Period
from tbscreen.reports.recheck import GRID_GRADES, Finding, classify, settled_grade
from tbscreen.reports.results import Smear, Status
from tbscreen.sync.feedback import Feedback, RecheckedSlide
from tbscreen_lab import listing
from tbscreen_lab.database import upsert, writing
from tbscreen_lab.derive import storable
from tbscreen_lab.supervision_tables import recheck_slides, rechecks
from tbscreen_lab.sync.downward import queue_feedback
from tbscreen_lab.tables import stations

MOST_SLIDES = 500
MOST_COMMENT_CHARACTERS = 1000
# A reading of INCOMPLETE says that the slide is lost, broken or too faded to read.
READINGS = (*GRID_GRADES, Grade.INCOMPLETE)
NOT_READ = "not read"


@dataclass(frozen=True, slots=True)
class BlindSlide:
    """All that a reader may know. It does not even say whether someone has read it before."""

    id: int
    specimen: str
    method: str


@dataclass(frozen=True, slots=True)
class Slide:
    result_id: int
    specimen: str
    reported: Grade
    second: Grade | None
    second_by: str | None
    third: Grade | None
    third_by: str | None

    @property
    def final(self) -> Grade | None:
        return settled_grade(self.reported, self.second, self.third)

    @property
    def finding(self) -> Finding | None:
        return classify(self.reported, self.final) if self.final in GRID_GRADES else None


def draw(
    engine: sa.Engine, station_id: int, period: Period, size: int, by: str, now: datetime
) -> int:
    """Sample a period's released slides at random, whatever their results."""
    if not 1 <= size <= MOST_SLIDES:
        raise BadInput(f"A sample holds 1 to {MOST_SLIDES} slides. Take it from the LQAS table.")
    selection = listing.Selection(station_id, period, ("smear",), (Status.FINAL, Status.CORRECTED))
    # Where two results share a number, nobody can tell which of them the glass belongs to.
    eligible = [
        (number, smear)
        for number, *_, smear in listing.every(engine, selection)
        if isinstance(smear, Smear)
        and smear.grade in GRID_GRADES
        and not (smear.twin or smear.simulated)
    ]
    if not eligible:
        raise BadInput(
            f"That station has no graded, released slides in {period}, other than any that are "
            "simulated or share a number. Choose another."
        )
    chosen = sorted(random.SystemRandom().sample(range(len(eligible)), min(size, len(eligible))))
    with writing(engine) as connection:
        new = upsert(connection, rechecks).values(
            station_id=station_id, period=str(period), drawn_by=by, drawn_at=now, comment=""
        )
        recheck_id: int | None = connection.scalar(
            new.on_conflict_do_nothing().returning(rechecks.c.id)
        )
        if recheck_id is None:
            # Drawing again would let someone choose a sample that they like.
            raise BadInput(f"That station's sample for {period} is already drawn. Open it below.")
        rows = [_drawn(recheck_id, *eligible[place]) for place in chosen]
        connection.execute(recheck_slides.insert(), rows)
    return recheck_id


def _drawn(recheck_id: int, result_id: int, smear: Smear) -> dict[str, Any]:
    release = smear.versions[-1].release
    return {
        "recheck_id": recheck_id,
        "result_id": result_id,
        "specimen": storable(smear.name),
        "method": storable(f"{release.stain}, {release.scale}"),
        "reported": release.grade,
    }


def summaries(*conditions: sa.ColumnElement[bool]) -> sa.Select[*tuple[Any, ...]]:
    """Rechecks with their stations' names, the open ones first."""
    query = sa.select(rechecks, stations.c.name.label("station")).join_from(rechecks, stations)
    return query.where(*conditions).order_by(rechecks.c.sent_at.is_not(None), rechecks.c.id.desc())


def due_from(reader: str) -> sa.ColumnElement[bool]:
    """Slides that await a reading which this reader may give."""
    second_by = recheck_slides.c.second_by
    return recheck_slides.c.finding.is_(None) & (second_by.is_(None) | (second_by != reader))


def blind_slides(connection: sa.Connection, recheck_id: int, reader: str) -> list[BlindSlide]:
    query = sa.select(recheck_slides.c.id, recheck_slides.c.specimen, recheck_slides.c.method)
    query = query.where(recheck_slides.c.recheck_id == recheck_id, due_from(reader))
    return [BlindSlide(*row) for row in connection.execute(query.order_by(recheck_slides.c.id))]


def record_readings(
    connection: sa.Connection, recheck_id: int, reader: str, readings: Mapping[int, str]
) -> int:
    """Store grades by slide id and return how many were due. A reading is never changed."""
    if not set(readings.values()) <= set(READINGS):
        raise BadInput("That is not a grade. Choose one of those shown.")
    query = sa.select(recheck_slides).where(
        recheck_slides.c.recheck_id == recheck_id, due_from(reader)
    )
    due = connection.execute(query.order_by(recheck_slides.c.id).with_for_update()).all()
    read = [row for row in due if row.id in readings]
    for row in read:
        turn = "second" if row.second is None else "third"
        values: dict[str, str | None] = {turn: readings[row.id], f"{turn}_by": reader}
        slide = _slide(row._asdict() | values)
        values["finding"] = slide.final and (slide.finding or NOT_READ)
        connection.execute(recheck_slides.update().where(recheck_slides.c.id == row.id), values)
    return len(read)


def slides_of(connection: sa.Connection, recheck_ids: Sequence[int]) -> dict[int, list[Slide]]:
    query = sa.select(recheck_slides).where(recheck_slides.c.recheck_id.in_(recheck_ids))
    found: dict[int, list[Slide]] = {recheck_id: [] for recheck_id in recheck_ids}
    for row in connection.execute(query.order_by(recheck_slides.c.id)):
        found[row.recheck_id].append(_slide(row._asdict()))
    return found


def _slide(row: Mapping[str, Any]) -> Slide:
    return Slide(
        result_id=row["result_id"],
        specimen=row["specimen"],
        reported=Grade(row["reported"]),
        second=row["second"] and Grade(row["second"]),
        second_by=row["second_by"],
        third=row["third"] and Grade(row["third"]),
        third_by=row["third_by"],
    )


def send_feedback(
    connection: sa.Connection, recheck_id: int, sender: str, comment: str, now: datetime
) -> None:
    """Close the recheck and queue its findings for the station's next sync."""
    comment = " ".join(comment.replace("\0", " ").split())
    if len(comment) > MOST_COMMENT_CHARACTERS:
        raise BadInput(f"The comment is over {MOST_COMMENT_CHARACTERS} characters. Shorten it.")
    slides = slides_of(connection, [recheck_id])[recheck_id]
    if any(slide.final is None for slide in slides):
        raise BadInput("Some slides still await a reading. Send the feedback after them.")
    unsent = rechecks.update().where(rechecks.c.id == recheck_id, rechecks.c.sent_at.is_(None))
    closing = unsent.values(sent_at=now, comment=comment).returning(rechecks)
    if (recheck := connection.execute(closing).first()) is None:
        raise BadInput("This feedback has already been sent.")
    rechecked = tuple(
        RecheckedSlide(
            slide.specimen,
            slide.reported,
            slide.final,
            "" if slide.finding is Finding.CORRECT else slide.finding.name,
        )
        for slide in slides
        if slide.final and slide.finding
    )
    feedback = Feedback(period=recheck.period, sender=sender, comment=comment, slides=rechecked)
    queue_feedback(connection, recheck.station_id, feedback)
