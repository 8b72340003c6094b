#!/bin/bash
# Prints the Debian packages that a station needs, for the system whose root is given.
set -euo pipefail
root=$1

echo python3 libstdc++6 tzdata ca-certificates
echo systemd-sysv udev dbus libpam-systemd polkitd
# Without busybox, overlayroot gives up at start-up and leaves the root writable.
echo overlayroot busybox initramfs-tools cryptsetup e2fsprogs
echo cage wlr-randr chromium chromium-sandbox fonts-inter curl
if grep -qx VERSION_CODENAME=trixie "$root/usr/lib/os-release"; then
    echo systemd-cryptsetup
fi
if grep -qx 'Package: raspberrypi-sys-mods' "$root/var/lib/dpkg/status"; then
    echo python3-picamera2 python3-gpiozero python3-lgpio cups ipp-usb
fi
