"""From a kit to a working station on arm64. TBSCREEN_RELEASES="bookworm trixie" runs both."""

import os
import platform
import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace

from tbscreen.bundle.trust import open_bundle
from tbscreen.cli.main import main as tbscreen
from tbscreen.simulate.folder import write_slide
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.smear import Smear
from tbscreen_export.signing import write_bundle
from tests.deploy.arm import Pi, checked
from tests.support import MADRID, ROOT, json_lines, public_data

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="compares arm64 with x86-64"),
]

INSTALL = ("bash", "/mnt/USB DRIVE/install.sh")
STATION = "var/lib/tbscreen/station"


@pytest.fixture(scope="module", params=os.environ.get("TBSCREEN_RELEASES", "trixie").split())
def pi(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    pi, built_in = Pi(folder), open_bundle("auramine")
    pi.write_card(request.param)
    write_bundle(folder / "site.zip", replace(built_in.manifest, name="site"), built_in.files)
    kit = [pi.shared / "USB DRIVE", pi.root, "--bundle", folder / "site.zip"]
    checked(sys.executable, ROOT / "deploy/make_kit.py", *kit)
    pi.run(*INSTALL, "camera-hq")
    yield pi
    shutil.rmtree(folder)


def settings_of(pi):
    paths = [*pi.root.glob("boot/firmware/*"), pi.root / "etc/fstab", pi.root / "etc/group"]
    return {path.name: path.read_text() for path in paths}


def assert_detections_match(pi, name):
    folder, options = pi.shared / name, ("--um-per-px", "0.25")
    here = json_lines(tbscreen, "detect", folder, *options)
    there = pi.json_lines("detect", f"/mnt/{name}", *options)
    assert any(field["detections"] for field in here)
    for ours, theirs in zip(here, there, strict=True):
        assert (ours["reason"], ours["area_mm2"]) == (theirs["reason"], theirs["area_mm2"])
        scores = [{tuple(d["box"]): d["score"] for d in f["detections"]} for f in (ours, theirs)]
        assert scores[1] == pytest.approx(scores[0], abs=0.002)

    data = pi.shared / f"{name}-x86"
    (ours,) = json_lines(tbscreen, "screen", folder, "--specimen", name, "--data", data, *options)
    (theirs,) = pi.json_lines("screen", f"/mnt/{name}", "--specimen", name, *options)
    for key in ("decision", "p_negative", "grade", "bacilli", "fields_used", "area_mm2"):
        assert ours[key] == theirs[key]
    # Each side replays the other's stored posteriors, which must agree to the bit.
    assert json_lines(tbscreen, "verify", "--data", pi.root / STATION)[0]["whole"]
    pi.run("chown", "-R", "tbscreen", f"/mnt/{data.name}")
    assert pi.json_lines("verify", "--data", f"/mnt/{data.name}")[0]["whole"]


def test_a_simulated_slide_reads_the_same_as_on_x86(pi):
    list(write_slide(pi.shared / "simulated", Smear(seed=1, bacilli_per_mm2=60), Optics(), 3))
    assert_detections_match(pi, "simulated")


def test_a_real_slide_reads_the_same_as_on_x86(pi):
    shutil.copytree(public_data("smear-auramine/positive-slide"), pi.shared / "real")
    pi.run("chmod", "-R", "a+rX", "/mnt/real")
    assert_detections_match(pi, "real")


def test_equal_counts_give_the_same_bits(pi):
    for table in MADRID.glob("*.csv"):
        shutil.copyfile(table, pi.shared / table.name)
        assert pi.json_lines("decide", f"/mnt/{table.name}") == json_lines(
            tbscreen, "decide", table
        )


def test_installing_again_keeps_the_data_and_the_settings(pi):
    pi.run("tbscreen", "trust", "ab" * 32)
    before = settings_of(pi)
    pi.run(*INSTALL)
    assert settings_of(pi) == before
    assert len(pi.json_lines("trust")) == 2
    assert pi.json_lines("bundle", "show")[0]["name"] == "site"
    assert before["cmdline.txt"].endswith(" rootwait overlayroot=tmpfs:recurse=0\n")
    assert "dtoverlay=imx477" in before["tbscreen.txt"]
    assert "vfat    ro " in before["fstab"]
    assert (pi.root / "usr/bin/busybox").exists(), "the root would stay writable"


def test_only_the_stations_user_reads_the_data_and_it_cannot_change_the_software(pi):
    def may(user, access, path):
        test = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups", "test"]
        return subprocess.run(pi.command(*test, access, path), check=False).returncode == 0

    assert may("tbscreen", "-w", f"/{STATION}")
    assert not may("tbscreen-display", "-x", f"/{STATION}")
    for path in (
        "/opt/tbscreen/factory",
        "/opt/tbscreen/update-keys",
        "/var/lib/tbscreen/software",
    ):
        assert may("tbscreen", "-r", path)
        assert not may("tbscreen", "-w", path)


def test_a_damaged_kit_is_refused(pi):
    script = pi.shared / "USB DRIVE/packages.sh"
    script.write_text((whole := script.read_text()) + "\n")
    refused = subprocess.run(pi.command(*INSTALL), capture_output=True, text=True, check=False)
    script.write_text(whole)
    assert refused.stderr == "Error: The kit is damaged. Copy it to the drive again.\n"
