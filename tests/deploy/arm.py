"""An arm64 Debian root that stands in for a newly written card, run under qemu."""

import json
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
CMDLINE = "console=serial0,115200 console=tty1 root=PARTUUID=0badcafe-02 rootwait\n"
FSTAB = "PARTUUID=0badcafe-01  /boot/firmware  vfat    defaults          0       2\n"
_MMDEBSTRAP = [
    "mmdebstrap",
    "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg",
    '--aptopt=Acquire::Retries "5"',
]


def checked(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


class Pi:
    def __init__(self, folder):
        self.root, self.shared = folder / "root", folder / "shared"
        self._qemu = folder / "qemu"
        self._emulated = [HERE / "emulate.sh", self._qemu / "usr/bin/qemu-aarch64"]

    def write_card(self, release):
        self.shared.mkdir()
        checked(*_MMDEBSTRAP, "--variant=extract", "--include=qemu-user", "trixie", self._qemu)
        options = ["--mode=root", "--skip=check/qemu", "--variant=apt", "--arch=arm64"]
        checked(*self._emulated, *_MMDEBSTRAP, *options, release, self.root)
        (self.root / "boot/firmware").mkdir()
        (self.root / "boot/firmware/cmdline.txt").write_text(CMDLINE)
        (self.root / "boot/firmware/config.txt").write_text("dtoverlay=vc4-kms-v3d\n")
        (self.root / "etc/fstab").write_text(FSTAB)

    def command(self, *words):
        return [*self._emulated, HERE / "enter.sh", self.root, self.shared, *words]

    def run(self, *words):
        return checked(*self.command(*words))

    def json_lines(self, *words):
        return [json.loads(line) for line in self.run("tbscreen", *words, "--json").splitlines()]
