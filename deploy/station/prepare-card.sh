#!/bin/bash
# On the workstation, between writing Raspberry Pi OS to a card and its first start:
# gives the system 8 GB and the rest to a data partition. Only the partition table and
# cmdline.txt change, so a station's data survives writing its card again.
# Usage: sudo bash prepare-card.sh /dev/CARD
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
readonly system_end=$((8 * 2 ** 21)) least_sectors=$((14 * 2 ** 21))

fail() {
    echo "Error: $*" >&2
    exit 1
}

[ $# = 1 ] || fail "No card was named. Give its device, such as /dev/mmcblk0."
card=$1
command -v sfdisk >/dev/null || fail "sfdisk is missing. Run: apt install fdisk"
command -v mcopy >/dev/null || fail "mcopy is missing. Run: apt install mtools"
[ -w "$card" ] || fail "$card cannot be written. Check the name, and use sudo."
if [ -b "$card" ] && lsblk --noheadings --output MOUNTPOINT "$card" | grep -q .; then
    fail "$card is mounted. Check that it is the card, and unmount it."
fi

mapfile -t table < <(sfdisk --quiet --list --output Start,End "$card" 2>/dev/null | tail -n +2)
read -r boot_start _ <<<"${table[0]:-0}"
read -r root_start root_end <<<"${table[1]:-0 0}"
boot="$card@@$((boot_start * 512))"
cmdline=$(mtype -i "$boot" ::cmdline.txt 2>/dev/null) ||
    fail "$card does not hold Raspberry Pi OS. Write the Lite image to it first."

if [ ${#table[@]} = 2 ] && [ "$root_end" -lt $system_end ]; then
    if [ -b "$card" ]; then bytes=$(blockdev --getsize64 "$card"); else bytes=$(stat -Lc %s "$card"); fi
    [ $((bytes / 512)) -ge $least_sectors ] || fail "$card is too small. Use 16 GB or more."
    {
        sfdisk --dump "$card" | sed -E "\$s/size= *[0-9]+/size=$((system_end - root_start))/"
        echo "start=$system_end, type=83"
    } | sfdisk --quiet --wipe never --wipe-partitions never "$card"
elif [ ${#table[@]} != 3 ] || [ "$root_end" != $((system_end - 1)) ]; then
    fail "$card has been started or divided before. Write the image again, then run this."
fi

# These words make Bookworm and Trixie stretch the system over the whole card.
sed -E 's# init=[^ ]*firstboot##; s# resize\b##' <<<"$cmdline" | mcopy -o -i "$boot" - ::cmdline.txt
sync "$card"
echo "The card is ready. Start the Pi with it, and run install.sh there."
