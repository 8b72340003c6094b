"""A whole emulated arm64 computer that starts from a card image, with Debian's own kernel.

It has no network. Commands go to systemd's debug shell on the serial port.
"""

import json
import re
import secrets
import shutil
import socket
import subprocess
import time

from tests.deploy.arm import checked
from tests.support import ROOT

MIB = 2**20
_BOOT_MIB, _ROOT_MIB = 64, 3000
_MODULES = "virtio_pci virtio_blk ext4 crc32c_generic overlay"


def fat_drive(path, label, megabytes, *contents):
    path.unlink(missing_ok=True)
    checked("mkfs.vfat", "-C", "-n", label, path, str(megabytes * 1024))
    for content in contents:
        checked("mcopy", "-s", "-i", path, content, "::")
    return path


class Machine:
    def __init__(self, folder):
        self.folder, self.card = folder, folder / "card.img"
        self._boot_partition = f"{self.card}@@{MIB}"

    def add_kernel(self, pi, package):
        checked("dpkg-deb", "--extract", package, pi.root)
        (kernel,) = pi.root.glob("boot/vmlinuz-*")
        release = kernel.name.removeprefix("vmlinuz-")
        (pi.root / "etc/initramfs-tools/modules").write_text(_MODULES.replace(" ", "\n"))
        (pi.root / "etc/initramfs-tools/conf.d/small").write_text("MODULES=list\nCOMPRESS=gzip")
        checked("depmod", "--basedir", pi.root, release)
        pi.run(
            "env", "PATH=/opt/native:/usr/sbin:/usr/bin", "mkinitramfs", "-o", "/initrd", release
        )
        shutil.copy(kernel, self.folder / "kernel")
        shutil.move(pi.root / "initrd", self.folder / "initrd")

    def write_card(self, root):
        with self.card.open("wb") as file:
            file.truncate(16 * 1024 * MIB)
        layout = f"label-id: 0x0badcafe\n1M,{_BOOT_MIB}M,c\n,{_ROOT_MIB}M,83\n"
        subprocess.run(["sfdisk", "--quiet", self.card], input=layout, text=True, check=True)
        checked("mformat", "-i", self._boot_partition, "-T", str(_BOOT_MIB * 2048), "::")
        checked("mcopy", "-i", self._boot_partition, *root.glob("boot/firmware/*"), "::")
        offset = f"offset={(1 + _BOOT_MIB) * MIB}"
        checked("mkfs.ext4", "-qF", "-E", offset, "-d", root, self.card, f"{_ROOT_MIB}M")
        checked("bash", ROOT / "deploy/station/prepare-card.sh", self.card)

    def switch_on(self, *options):
        """The kernel is given cmdline.txt, as the Pi's firmware would give it."""
        cmdline = checked("mtype", "-i", self._boot_partition, "::cmdline.txt").strip()
        cmdline += " systemd.debug_shell=ttyAMA0 systemd.mask=serial-getty@ttyAMA0.service"
        cmdline += " systemd.default_timeout_start_sec=1800 systemd.default_device_timeout_sec=1800"
        machine = "-M virt -cpu cortex-a72 -m 2G -accel tcg -nic none -display none -no-reboot"
        parts = "-device qemu-xhci -device virtio-gpu-pci,xres=720,yres=1280 -device usb-tablet"
        self.process = subprocess.Popen(
            [
                *("qemu-system-aarch64", *machine.split(), *parts.split()),
                *(
                    "-kernel",
                    "kernel",
                    "-initrd",
                    "initrd",
                    "-append",
                    " ".join([cmdline, *options]),
                ),
                *("-drive", "file=card.img,format=raw,if=virtio,cache=unsafe"),
                *("-chardev", "socket,id=s,path=serial,server=on,wait=off,logfile=console.log"),
                *("-serial", "chardev:s", "-qmp", "unix:monitor,server=on,wait=off"),
            ],
            cwd=self.folder,
        )

    def cut_power(self):
        self.process.kill()
        self.process.wait()

    def wait_for_shell(self):
        log, deadline = self.folder / "console.log", time.monotonic() + 1800
        time.sleep(5)
        while not re.search(rb"# $", log.read_bytes(), re.MULTILINE):
            assert time.monotonic() < deadline
            time.sleep(2)
        self.run("stty -echo cols 200; PS1=; export SYSTEMD_PAGER= SYSTEMD_COLORS=0 TERM=dumb")

    def run(self, command, status=0):
        mark, heard = secrets.token_hex(4), b""
        with self._connected("serial") as line:
            line.sendall(f"{command}; echo {mark}=$?\n".encode())
            while not (end := re.search(rf"{mark}=(\d+)\s".encode(), heard)):
                assert (more := line.recv(65536)), "the machine stopped"
                heard += more
        said = heard[: end.start()].decode(errors="replace").replace("\r", "")
        assert status in (None, int(end[1])), said
        return said.strip()

    def ask_qemu(self, order, **arguments):
        with self._connected("monitor") as line, line.makefile("rw") as stream:
            for message in (
                {"execute": "qmp_capabilities"},
                {"execute": order, "arguments": arguments},
            ):
                print(json.dumps(message), file=stream, flush=True)
                answers = (json.loads(text) for text in stream)
                answer = next(one for one in answers if one.keys() & {"return", "error"})
                assert "return" in answer, answer

    def plug_in(self, image):
        node = {"node-name": (name := f"d{secrets.token_hex(4)}"), "filename": str(image)}
        self.ask_qemu("blockdev-add", driver="file", locking="off", **node)
        self.ask_qemu("device_add", driver="usb-storage", drive=name, id=image.stem)

    def unplug(self, image):
        self.ask_qemu("device_del", id=image.stem)

    def _connected(self, name):
        line = socket.socket(socket.AF_UNIX)
        line.settimeout(3600)
        line.connect(str(self.folder / name))
        return line
