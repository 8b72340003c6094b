import json
import shutil
import subprocess

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.system

DEPLOY = ROOT / "deploy"
GIB_SECTORS = 2**21


def test_every_script_passes_shellcheck():
    files = [path for path in [*DEPLOY.rglob("*"), *ROOT.glob("tests/*/*.sh")] if path.is_file()]
    scripts = [
        path for path in files if path.read_bytes().startswith((b"#!/bin/", b"# shellcheck"))
    ]
    assert len(scripts) > 10
    subprocess.run(["shellcheck", "--external-sources", *scripts], check=True)


def test_systemd_accepts_every_unit_and_would_refuse_a_misspelt_key(tmp_path):
    units = tmp_path / "etc/systemd/system"
    shutil.copytree(DEPLOY / "station/system", tmp_path, dirs_exist_ok=True)
    for path in DEPLOY.glob("lab/tbscreen-lab*"):
        shutil.copy(path, units if path.suffix else tmp_path / "usr/local/bin")
    for program in ("usr/bin/cage", "bin/umount", "bin/rmdir"):
        (tmp_path / program).parent.mkdir(exist_ok=True)
        (tmp_path / program).touch(mode=0o755)
    names = [path.name.replace("@", "@sda1") for path in units.glob("tbscreen*")]
    (units / "sysinit.target").write_text("[Unit]\n")
    verify = ["systemd-analyze", "verify", "--recursive-errors=no", f"--root={tmp_path}", *names]
    subprocess.run(verify, check=True)

    kiosk = units / "tbscreen-kiosk.service"
    kiosk.write_text(kiosk.read_text().replace("ProtectHome", "ProtectHone"))
    assert subprocess.run(verify, check=False).returncode != 0


def written_card(path, cmdline, gigabytes=16):
    """Laid out as Raspberry Pi OS's image is."""
    with path.open("ab") as file:
        file.truncate(gigabytes * 2**30)
    layout = "start=8192, size=65536, type=c\nstart=73728, size=4000000, type=83\n"
    subprocess.run(["sfdisk", "--quiet", path], input=layout, text=True, check=True)
    boot = ["-i", f"{path}@@{8192 * 512}"]
    subprocess.run(["mformat", *boot, "-T", "65536", "::"], check=True)
    subprocess.run(["mcopy", *boot, "-", "::cmdline.txt"], input=cmdline, text=True, check=True)
    return boot


def prepare(card):
    command = ["bash", DEPLOY / "station/prepare-card.sh", card]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("grow", ["init=/usr/lib/raspberrypi-sys-mods/firstboot", "resize"])
def test_a_card_gets_a_data_partition_and_keeps_what_was_there(tmp_path, grow):
    boot = written_card(card := tmp_path / "card", f"rootwait {grow} quiet\n")
    subprocess.run(["mkfs.ext4", "-qF", "-E", f"offset={8 * 2**30}", card, "8M"], check=True)
    for _ in range(2):
        assert prepare(card).returncode == 0
    table = json.loads(subprocess.check_output(["sfdisk", "--json", card]))["partitiontable"]
    spans = [(part["start"], part["start"] + part["size"]) for part in table["partitions"]]
    assert spans[1:] == [(73728, 8 * GIB_SECTORS), (8 * GIB_SECTORS, 16 * GIB_SECTORS)]
    assert subprocess.check_output(["mtype", *boot, "::cmdline.txt"]) == b"rootwait quiet\n"
    assert b"ext4" in subprocess.check_output(["blkid", "-p", "-O", str(8 * 2**30), card])


def test_a_small_card_or_another_disk_is_left_alone(tmp_path):
    written_card(small := tmp_path / "small", "rootwait\n", gigabytes=8)
    (other := tmp_path / "other").write_bytes(b"holiday pictures")
    assert "too small" in prepare(small).stderr
    assert "does not hold Raspberry Pi OS" in prepare(other).stderr
    assert other.read_bytes() == b"holiday pictures"
