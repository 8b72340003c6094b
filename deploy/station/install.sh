#!/bin/bash
# Turns 64-bit Raspberry Pi OS Lite into a station, from this kit and without a network.
# Running it again repairs or upgrades the system and keeps the data.
set -euo pipefail
umask 022
export LC_ALL=C DEBIAN_FRONTEND=noninteractive PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

kit=$(dirname "$(readlink -f "$0")")
readonly kit data=/var/lib/tbscreen boot=/boot/firmware factory=/opt/tbscreen/factory
# With recurse=0 left out, the data partition's writes would vanish at each start too.
readonly read_only=overlayroot=tmpfs:recurse=0
# shellcheck source-path=SCRIPTDIR source=data-partition.sh
. "$kit/data-partition.sh"

usage() {
    echo "Usage: sudo bash install.sh [--encrypt] [PART...]"
    echo "  --encrypt  Lock the data with a key on a USB drive named TBKEY."
    echo "  PART       Hardware that the Pi does not detect by itself:"
    (cd "$kit/firmware_configs/config" && basename --suffix .txt -- *-*.txt) | sed 's/^/    /'
}

fail() {
    echo "Error: $*" >&2
    exit 1
}

step() { echo "== $*"; }

replace_line() {
    local file=$1 pattern=$2 line=$3
    touch "$file"
    sed -i -E "\\#$pattern#d" "$file"
    echo "$line" >>"$file"
}

edit_cmdline() {
    if findmnt --options ro --mountpoint $boot >/dev/null; then mount -o remount,rw $boot; fi
    sed -i -E "$1" $boot/cmdline.txt
    sync
}

read_arguments() {
    encrypt=false parts=()
    for word in "$@"; do
        case $word in
        -h | --help) usage && exit ;;
        --encrypt) encrypt=true ;;
        *)
            [ -f "$kit/firmware_configs/config/$word.txt" ] ||
                fail "There is no part called $word. List them with: bash install.sh --help"
            parts+=("$word")
            ;;
        esac
    done
}

check_system() {
    [ "$(id -u)" = 0 ] || fail "This needs root. Run: sudo bash install.sh"
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    case $(dpkg --print-architecture):$release in
    arm64:bookworm) python=3.11 ;;
    arm64:trixie) python=3.13 ;;
    *) fail "This is not 64-bit Bookworm or Trixie. Run it on the Pi, with such an image." ;;
    esac
    [ -f $boot/cmdline.txt ] || fail "$boot/cmdline.txt is missing. Use Raspberry Pi OS."
    [ -d "$kit/debs/$release" ] ||
        fail "This kit has no packages for $release. Make one from this card's image."
    (cd "$kit" && sha256sum --status --check SHA256SUMS 2>/dev/null) ||
        fail "The kit is damaged. Copy it to the drive again."
    [[ ! $(made "$kit") < $(made $factory) ]] ||
        fail "This kit is older than the installed one. Use the newer kit."
    if [ "$(findmnt --noheadings --output FSTYPE / || true)" = overlay ] &&
        grep -q $read_only /proc/cmdline; then
        edit_cmdline "s/ $read_only//"
        fail "The system was read-only. Restart the Pi, then run this again."
    fi
}

install_packages() {
    local wanted apt
    read -r -d '' -a wanted < <(bash "$kit/packages.sh" /) || true
    # A link keeps spaces in the drive's name out of apt's list.
    ln -s "$kit/debs/$release" "$scratch/debs"
    echo "deb [trusted=yes] file:$scratch/debs ./" >"$scratch/kit.list"
    mkdir -p "$scratch/lists/partial"
    apt=(apt-get -qq -o Dir::Etc::SourceList="$scratch/kit.list" -o Dir::Etc::SourceParts=-
        -o Dir::State::Lists="$scratch/lists" -o APT::Sandbox::User=root -o Dpkg::Use-Pty=0
        -o Acquire::Check-Date=false -o Dpkg::Options::=--force-confold)
    dpkg --configure --pending || true # after a power cut; apt mends what this leaves
    "${apt[@]}" update
    "${apt[@]}" install --fix-broken --no-install-recommends --no-remove "${wanted[@]}" ||
        fail "The packages did not install. Make the kit from the image that this card holds."
}

made() { grep -Eo '[0-9]{8}-[0-9]{6}' "$1/edition.json" 2>/dev/null || true; }

install_software() {
    local wheels=("$kit/wheels/$python"/*.whl) own=("$kit/wheels/$python"/tbscreen-*.whl)
    if ! cmp --silent "$kit/edition.json" $factory/edition.json; then
        rm -rf $factory.new
        PYTHONPATH=${own[0]} python3 -m tbscreen.station.unpack $factory.new "${wheels[@]}"
        install -m 644 "$kit/edition.json" $factory.new
        sync
        rm -rf $factory
        mv $factory.new $factory
    fi
    # A newer update for this Python stays in use: the store may already have its format.
    if [[ $(made $data/software/current) < $(made $factory) ]] ||
        ! compgen -G "$data/software/current/msgspec/*-${python/./}-*.so" >/dev/null; then
        rm -rf $data/software
    fi
    install -d -m 755 $data/software
    install -D -m 644 /dev/null "/opt/tbscreen/update-keys/$(<"$kit/signer.txt").key"
}

install_system_files() {
    # A FAT drive keeps no file modes.
    (cd "$kit/system" && find etc -type f -exec install -D -m 644 {} /{} \;)
    (cd "$kit/system" && find opt usr -type f -exec install -D -m 755 {} /{} \;)
    systemd-sysusers tbscreen.conf
    install -D -m 644 "$kit/firmware_configs/systemd/watchdog.conf" \
        /etc/systemd/system.conf.d/50-tbscreen-watchdog.conf
    replace_line /etc/fstab " $data " \
        "LABEL=$label $data ext4 noatime,nodev,nosuid,nofail,x-systemd.device-timeout=0 0 2"
    sed -i -E "s#^(\S+\s+$boot\s+vfat\s+)defaults\b#\1ro#" /etc/fstab
    systemctl --quiet set-default multi-user.target
    systemctl --quiet enable tbscreen-kiosk.service tbscreen-display.service
    # Under a read-only root these would only fill memory.
    systemctl --quiet mask dphys-swapfile.service apt-daily.timer apt-daily-upgrade.timer
}

set_up_station() {
    install -d -m 700 $data/station
    chown -R tbscreen: $data/station
    tbscreen update settle
    tbscreen trust "$(<"$kit/signer.txt")" --owner "The kit's maker" >/dev/null
    for bundle in "$kit"/bundles/*.zip; do
        [ -f "$bundle" ] || continue
        install -m 644 "$bundle" "$scratch/bundle.zip"
        # One that was installed before may since have been replaced by a better one.
        hash=$(tbscreen bundle show "$scratch/bundle.zip" | sed -n '2s/^sha256: //p')
        [ -f "$data/station/bundles/$hash.zip" ] || tbscreen bundle install "$scratch/bundle.zip"
    done
    # In an empty folder: a damaged store must not stop the installation, as the kiosk restores it.
    install -d -o tbscreen "$scratch/trial"
    tbscreen update self-test --data "$scratch/trial"
}

configure_firmware() {
    edit_cmdline "s/ overlayroot=\S*//"
    if [ ${#parts[@]} != 0 ] || [ ! -f $boot/tbscreen.txt ]; then
        for part in common pi4 pi5 "${parts[@]}"; do
            # Raspberry Pi OS loads the graphics overlay itself, and twice is once too many.
            grep -vxF -f <(grep '^dtoverlay=' $boot/config.txt) \
                "$kit/firmware_configs/config/$part.txt"
        done >$boot/tbscreen.txt
    fi
    grep -qx 'include tbscreen.txt' $boot/config.txt ||
        printf '\n[all]\ninclude tbscreen.txt\n' >>$boot/config.txt
    local touch_rule=/etc/udev/rules.d/90-tbscreen-touch.rules
    install -m 644 "$kit/firmware_configs/udev/touch-display-2.rules" $touch_rule
    for output in /sys/class/drm/card*-DSI-*; do
        [ ! -d "$output" ] || sed -i "s/\"DSI-1\"/\"DSI-${output##*-}\"/" $touch_rule
    done
    if [[ " ${parts[*]} " = *" stage-uart "* ]]; then edit_cmdline 's/console=serial0\S* ?//'; fi
    edit_cmdline "1s/\s*\$/ $read_only/"
}

clean_up() {
    if mountpoint --quiet "$scratch/key"; then umount "$scratch/key"; fi
    rm -rf --one-file-system "$scratch"
}

read_arguments "$@"
check_system
find_data_partition
scratch=$(mktemp -d)
chmod 755 "$scratch"
trap clean_up EXIT

if [ -d /run/systemd/system ]; then
    systemctl --quiet stop tbscreen-kiosk.service tbscreen-display.service 2>/dev/null || true
    resize2fs "$(findmnt --noheadings --output SOURCE /)" 2>/dev/null
    edit_cmdline "s/ overlayroot=\S*//"
fi
step "Debian packages"
install_packages
step "Data partition"
mount_data_partition
step "tbscreen"
install_software
install_system_files
step "Self-test"
set_up_station
step "Firmware"
configure_firmware
echo "Installed. Restart the Pi (sudo reboot), and finish on its touchscreen."
