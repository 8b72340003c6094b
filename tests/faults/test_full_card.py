import os
from contextlib import suppress

import pytest

from tbscreen.core.errors import TbscreenError
from tbscreen.station import space
from tbscreen.station.automatic_backup import make_automatic_backup
from tbscreen.station.backup import back_up, recovery_code
from tbscreen.station.entry import Refused
from tbscreen.station.home import Home
from tbscreen.station.pictures import picture_path
from tbscreen.station.restoring import restore
from tbscreen.station.scanning import Scanner
from tbscreen.store.verify import problems_in
from tests.faults import cards
from tests.faults.activities import DAILY, UPKEEP, is_kept
from tests.station.desk import Desk

pytestmark = pytest.mark.system

MB = 2**20


@pytest.fixture
def card(tmp_path):
    with cards.mounted(cards.blank_card(tmp_path / "card.img", megabytes=64)) as card:
        yield card


def fill(card, leaving):
    with (card / "ballast").open("ab") as ballast, suppress(OSError):
        free = space.free_bytes(Home(card))
        os.posix_fallocate(ballast.fileno(), ballast.tell(), free - leaving)


def test_old_pictures_go_first_and_scanning_stops_while_a_release_still_fits(card):
    home = Home(card / "station")
    with home.open_store() as store:
        desk = Desk(store)
        scans = [desk.scan(desk.specimen(), candidates=12) for _ in range(3)]
        backups = [make_automatic_backup(home) for _ in range(2)]
        pictures = [picture_path(home, scan.name, 1) for scan in scans]
        for picture in reversed(pictures):  # the clock says the opposite of the records
            picture.parent.mkdir(parents=True)
            picture.write_bytes(b"x" * 2 * MB)

        fill(card, leaving=2 * space.reserve_bytes(home) - MB)
        space.require_room(home)
        assert [picture.exists() for picture in pictures] == [False, True, True]

        fill(card, leaving=0)
        head = store.head()
        with pytest.raises(Refused, match="The card is full"):
            Scanner(home, "sim").start("A", "Technician")
        assert not any(picture.exists() for picture in pictures)
        assert space.automatic_backups(home) == backups[1:]
        assert store.head() == head

        desk.review(scans[0], confirmed=range(12))
        desk.release(scans[0])
        assert not list(problems_in(store))


def test_a_card_with_less_room_than_its_store_is_backed_up_to_usb(card, tmp_path):
    home, new = Home(card / "station"), Home(tmp_path / "new")
    with home.open_store() as store:
        store.put_blobs([bytes(8 * MB)])
        Desk(store).specimen()
        fill(card, leaving=MB)
        restore(new, back_up(home, tmp_path), recovery_code(home))
        with new.open_store() as restored:
            assert restored.head() == store.head()


@pytest.mark.parametrize("kind", DAILY + UPKEEP)
@pytest.mark.parametrize("leaving", [0, 40_000, 150_000])
def test_a_card_that_fills_in_mid_work_loses_nothing(card, tmp_path, kind, leaving):
    activity, home = kind(), Home(card / "station")
    promises = list(activity.prepare(home, tmp_path))
    fill(card, leaving)
    # Only errors that users are shown in plain words may come out.
    with suppress(TbscreenError, OSError):
        for promise in activity.work(home, tmp_path):
            promises.append(promise)
    (card / "ballast").unlink()
    activity.start_up(home)
    assert all(is_kept(home, *promise) for promise in promises)
    with home.open_store() as store:
        assert not list(problems_in(store))
    activity.carry_on(home, tmp_path)
