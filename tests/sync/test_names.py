import msgspec

from tbscreen.store.patients import Patient, save_patient
from tbscreen.sync import names
from tbscreen.sync.envelope import unseal
from tbscreen.sync.wire import Upward
from tbscreen_lab import tables
from tbscreen_lab.database import open_database
from tests.sync.rig import DirectLink, Lab, add_slide

AMINA = Patient("a1", name="Amina Okello", phone="0772 123456", address="Layibi")


def save(station, patient):
    with station.store.transaction():
        save_patient(station.store, patient)


def shared(lab):
    return sorted((row.name, row.address, row.phone) for row in lab.rows(tables.patients))


def everything_sent(lab, station):
    messages = [unseal(request, lab.desk.key, Upward)[1] for request in station.link.requests]
    return msgspec.msgpack.encode(messages)


def test_by_default_no_name_address_or_phone_number_leaves_the_station(lab, station):
    save(station, AMINA)
    add_slide(station.store, 1)
    station.sync()
    sent = everything_sent(lab, station)
    assert b"2026-1-1" in sent
    assert not any(detail in sent for detail in (b"Amina", b"Layibi", b"0772 123456"))


def test_shared_details_follow_changes_and_erasure_and_never_enter_a_record(lab, station):
    save(station, AMINA)
    names.set_sharing(station.store, True, "Supervisor")
    station.sync()
    assert shared(lab) == [("Amina Okello", "Layibi", "0772 123456")]
    save(station, Patient("a1", name="Amina Akello"))
    save(station, Patient("b2", name="Bosco"))
    station.sync()
    assert shared(lab) == [("Amina Akello", "", ""), ("Bosco", "", "")]
    save(station, Patient("a1"))
    station.sync()
    assert shared(lab) == [("Bosco", "", "")]
    assert not any(b"Bosco" in row.content for row in lab.rows(tables.records))


def test_a_restored_lab_gets_the_shared_details_again(lab, station):
    backup = lab.back_up()
    names.set_sharing(station.store, True, "Supervisor")
    for number in range(120):
        save(station, Patient(f"p{number}", name=f"Patient {number}"))
    station.sync()
    lab.restore(backup)
    station.sync()
    assert len(shared(lab)) == 120


def test_turning_sharing_off_erases_the_labs_copy_and_a_late_stick_cannot_undo_it(lab, station):
    names.set_sharing(station.store, True, "Supervisor")
    save(station, AMINA)
    station.sync()
    save(station, Patient("b2", name="Bosco"))
    late_stick = station.export()
    names.set_sharing(station.store, False, "Supervisor")
    save(station, Patient("c3", name="Carol"))
    station.sync()
    lab.take_stick(late_stick)
    assert shared(lab) == []
    assert b"Carol" not in everything_sent(lab, station)


def test_restoring_a_backup_does_not_quietly_turn_sharing_back_on(lab, station):
    names.set_sharing(station.store, True, "Supervisor")
    restored = lab.new_station(copy_of=station)
    names.set_sharing(station.store, False, "Supervisor")
    station.sync()
    save(restored, AMINA)
    restored.sync()
    assert not names.is_sharing(restored.store)
    assert b"Amina" not in everything_sent(lab, restored)


def test_enrolling_with_another_lab_turns_sharing_off(station, tmp_path):
    names.set_sharing(station.store, True, "Supervisor")
    save(station, AMINA)
    station.sync()
    other = Lab(open_database(tmp_path / "other.sqlite", create=True), tmp_path)
    station.link = DirectLink(other.desk)
    other.enrolled("Gulu", station).sync()
    other.assert_holds_exactly("Gulu", station)
    assert shared(other) == []
    other.engine.dispose()
