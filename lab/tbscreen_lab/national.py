"""Sending results to a FHIR server and totals to DHIS2."""

import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Annotated

import httpx
import msgspec
import sqlalchemy as sa

from tbscreen.core.errors import TbscreenError
from tbscreen.reports.dhis2 import Dhis2Ids, data_value_set, deletions, import_problems
from tbscreen.reports.fhir import fhir_chunks, transaction_problem
from tbscreen.reports.indicators import Counts
from tbscreen.reports.results import Result, Smear, Status
from tbscreen.settings import BadSettings, read_settings
from tbscreen.sync.errors import BadAddress
from tbscreen.sync.link import checked_url
from tbscreen_lab import exports, listing
from tbscreen_lab.database import upsert, writing
from tbscreen_lab.listing import Listed, Selection
from tbscreen_lab.supervision_tables import dhis2_cells, fhir_receipts, results

_RESULTS_AT_ONCE = 50
_RECEIPTS_AT_ONCE = 1000
_MOST_REFUSALS = 200
_MOST_REPLY_BYTES = 2**24
_TIMEOUT = httpx.Timeout(120, connect=15)
# These blame what was sent. Any other failure would meet the next request too.
_CONTENT_STATUSES = (200, 201, 400, 409, 412, 413, 422)


class Server(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    url: str
    token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]*\Z")] = ""
    username: str = ""
    password: str = ""

    def __post_init__(self) -> None:
        try:
            checked_url(self.url)
        except BadAddress:
            raise ValueError(
                "url must begin with https:// (http:// only on this machine) "
                "and hold no password or query"
            ) from None

    @property
    def base(self) -> str:
        return checked_url(self.url)


class NationalSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    fhir: Server | None = None
    dhis2: Server | None = None
    totals: Dhis2Ids | None = None


class PushStopped(TbscreenError):
    code = "push-stopped"


@dataclass(slots=True)
class Pushed:
    accepted: int = 0
    held_back: int = 0  # unreleased or simulated
    problems: list[str] = field(default_factory=list)


def server_for(system: str, path: Path) -> Server:
    settings = read_settings(path, NationalSettings)
    if (server := settings.fhir if system == "fhir" else settings.dhis2) is None:
        raise BadSettings(f"{path} has no [{system}] section. Add one with the server's url.")
    return server


def dhis2_ids(path: Path) -> Dhis2Ids:
    if (ids := read_settings(path, NationalSettings).totals) is None:
        raise BadSettings(f"{path} has no [totals] section. Add one as docs/lab.md shows.")
    return ids


def push_fhir(
    engine: sa.Engine, selection: Selection, server: Server, *, again: bool, preliminary: bool
) -> Pushed:
    """Send each result whose present revision the server has not acknowledged, or all `again`."""
    receipts = sa.select(fhir_receipts.c.result_id).where(fhir_receipts.c.server == server.base)
    acknowledged = receipts.where(
        fhir_receipts.c.result_id == results.c.id, fhir_receipts.c.revision == results.c.revision
    ).exists()
    found = listing.every(engine, selection, *([] if again else [~acknowledged]))
    pushed = Pushed()

    def due() -> Iterator[Listed]:
        while piece := list(islice(found, _RECEIPTS_AT_ONCE)):
            held = {one.id for one in piece if _is_held_back(one.result, preliminary)}
            # What the server holds must be followed up, whatever it has become.
            with engine.connect() as connection:
                sent_before = receipts.where(fhir_receipts.c.result_id.in_(held))
                held -= set(connection.scalars(sent_before))
            pushed.held_back += len(held)
            yield from (one for one in piece if one.id not in held)

    with engine.connect() as connection:
        has_accepted = connection.scalar(receipts.limit(1)) is not None
    queue = due()
    with (
        _client(server, "Bearer", "application/fhir+json") as client,
        _acknowledging(engine, server) as acknowledge,
    ):
        while batch := list(islice(queue, _RESULTS_AT_ONCE)):
            for part, problem in _send(client, server, batch):
                if problem:
                    pushed.problems.append(f"{part[0].station} {part[0].result.name}: {problem}")
                else:
                    acknowledge(part)
                    pushed.accepted += len(part)
            # Otherwise there is no limit, or old refusals would in time block every later result.
            if len(pushed.problems) >= _MOST_REFUSALS and not (has_accepted or pushed.accepted):
                pushed.problems.append(
                    f"Stopped after {len(pushed.problems)} refusals, "
                    "since this server has never accepted a result."
                )
                break
    return pushed


def _is_held_back(result: Result, preliminary: bool) -> bool:
    unsigned = result.status in (Status.WAITING, Status.PRELIMINARY)
    never_released = unsigned and not getattr(result, "versions", ())
    if not never_released:
        return result.simulated
    if preliminary and isinstance(result, Smear) and result.proposal:
        return exports.is_simulated(result, result.proposal)
    return not preliminary


def _send(
    client: httpx.Client, server: Server, batch: Sequence[Listed]
) -> Iterator[tuple[Sequence[Listed], str]]:
    """A transaction fails whole, so a refused one is halved until the result to blame is alone."""
    entries = list(exports.fhir_entries_of(batch))
    status, reply = _post(client, server.base, b"".join(fhir_chunks(entries)))
    problem = transaction_problem(status, reply, len(entries))
    if problem and len(batch) > 1:
        yield from _send(client, server, batch[: len(batch) // 2])
        yield from _send(client, server, batch[len(batch) // 2 :])
    else:
        yield batch, problem


@contextmanager
def _acknowledging(
    engine: sa.Engine, server: Server
) -> Iterator[Callable[[Sequence[Listed]], None]]:
    """Receipts are stored many at a time, since a commit can take longer than a request."""
    base, rows = server.base, list[dict[str, object]]()

    def store() -> None:
        with writing(engine) as connection:
            insert = upsert(connection, fhir_receipts)
            newer = insert.on_conflict_do_update(
                index_elements=["server", "result_id"], set_={"revision": insert.excluded.revision}
            )
            connection.execute(newer, rows)
        rows.clear()

    def acknowledge(batch: Sequence[Listed]) -> None:
        rows.extend({"server": base, "result_id": x.id, "revision": x.revision} for x in batch)
        if len(rows) >= _RECEIPTS_AT_ONCE:
            store()

    try:
        yield acknowledge
    finally:
        if rows:
            store()


def push_dhis2(engine: sa.Engine, selection: Selection, server: Server, ids: Dhis2Ids) -> Pushed:
    """Send each facility's totals apart, so that a locked one holds up no other."""
    period = exports.period_of(selection)
    by_unit, unplaced = exports.facility_counts(engine, selection, ids)
    pushed = Pushed(problems=[exports.unplaced_message(unplaced)] if unplaced else [])
    api = server.base.removesuffix("/api")
    place = {"server": api, "period": str(period)}
    filled = _note_filled(engine, place, ids, by_unit)
    with _client(server, "ApiToken", "application/json") as client:

        def send(values: object) -> list[str]:
            content = msgspec.json.encode(values)
            return import_problems(*_post(client, f"{api}/api/dataValueSets", content))

        for unit in selection.watch(by_unit):
            counts = by_unit[unit]
            zeros = (operand for measure, operand in ids.elements.items() if not counts[measure])
            emptied = [operand for operand in zeros if (unit, operand) in filled]
            problems = send(deletions(ids, period, unit, emptied)) if emptied else []
            if emptied and not problems:
                with writing(engine) as connection:
                    cells = dhis2_cells.delete().filter_by(**place, org_unit=unit)
                    connection.execute(cells.where(dhis2_cells.c.operand.in_(emptied)))
            problems += send(data_value_set(ids, period, {unit: counts}))
            pushed.accepted += not problems
            pushed.problems += [f"{unit}: {problem}" for problem in dict.fromkeys(problems)]
    return pushed


def _note_filled(
    engine: sa.Engine, place: dict[str, str], ids: Dhis2Ids, by_unit: dict[str, Counts]
) -> set[tuple[str, str]]:
    """The cells that earlier pushes filled. This one's are noted first, as a reply may be lost."""
    cells = sa.select(dhis2_cells.c.org_unit, dhis2_cells.c.operand).filter_by(**place)
    with writing(engine) as connection:
        filled = {(unit, operand) for unit, operand in connection.execute(cells)}
        rows = [
            {**place, "org_unit": unit, "operand": operand}
            for unit, counts in by_unit.items()
            for measure, operand in ids.elements.items()
            if counts[measure] and (unit, operand) not in filled
        ]
        if rows:
            connection.execute(upsert(connection, dhis2_cells).on_conflict_do_nothing(), rows)
    return filled


@contextmanager
def _client(server: Server, token_scheme: str, media_type: str) -> Iterator[httpx.Client]:
    headers = {"Content-Type": media_type, "Accept": media_type, "Prefer": "return=minimal"}
    if server.token:
        headers["Authorization"] = f"{token_scheme} {server.token}"
    with httpx.Client(
        headers=headers,
        auth=(server.username, server.password) if server.username and not server.token else None,
        timeout=_TIMEOUT,
        verify=ssl.create_default_context(),  # the system's authorities, a ministry's own included
        trust_env=server.base.startswith("https:"),  # a proxy would see plain HTTP
    ) as client:
        yield client


def _post(client: httpx.Client, url: str, content: bytes) -> tuple[int, bytes]:
    reply = bytearray()
    try:
        with client.stream("POST", url, content=content) as response:
            for chunk in response.iter_bytes():
                reply += chunk
                if len(reply) > _MOST_REPLY_BYTES:
                    raise PushStopped(f"{url} sent an endless reply. Check the url.")
    except httpx.HTTPError as error:
        raise PushStopped(
            f"No answer from {url}: {error}. Check the url and the network, then push again."
        ) from error
    if response.status_code in _CONTENT_STATUSES:
        return response.status_code, bytes(reply)
    if response.status_code in (401, 403):
        remedy = "Check the token or password, and that account's rights."
    elif response.status_code >= 500 or response.status_code == 429:
        remedy = "Push again later; nothing is doubled."
    else:
        remedy = "Check the url; redirects are not followed."
    raise PushStopped(f"{url} answered {response.status_code} {response.reason_phrase}. {remedy}")
