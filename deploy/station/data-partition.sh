# shellcheck shell=bash
# shellcheck disable=SC2154 # install.sh sets the variables
# Part of install.sh: the data partition. One that holds anything is never formatted.

readonly key_drive=/dev/disk/by-label/TBKEY key_file=tbscreen.key label=tbscreen-data

# Sets $partition, or stops the installer before it has changed anything.
find_data_partition() {
    partition=
    if mountpoint --quiet "$data"; then
        if $encrypt && ! grep -qs "^$label " /etc/crypttab; then
            fail "The data is already stored unencrypted. Back it up, and restore onto a new card."
        fi
        return
    fi
    root_partition=$(findmnt --noheadings --output SOURCE /)
    partition=${root_partition%2}3
    [ -b "$partition" ] ||
        fail "The card has no data partition. Write it again, and run prepare-card.sh first."
    found=$(blkid --probe --match-tag TYPE --output value "$partition" || true)
    found+=:$(blkid --probe --match-tag LABEL --output value "$partition" || true)
    case $found in
    :) ;;
    "crypto_LUKS:$label-locked") encrypt=true ;;
    "ext4:$label")
        ! $encrypt || fail "$partition holds unencrypted data. Leave out --encrypt, or use a new card."
        ;;
    *) fail "$partition holds other data ($found). To erase it, run: wipefs --all $partition" ;;
    esac
    if $encrypt && [ ! -b $key_drive ]; then
        fail "There is no key drive. Plug in a FAT32 USB drive named TBKEY."
    fi
}

mount_data_partition() {
    [ -n "$partition" ] || return 0
    local volume=$partition
    if $encrypt; then
        unlock
        volume=/dev/mapper/$label
    fi
    blkid --probe --match-tag TYPE "$volume" | grep -q ' TYPE=' || mkfs.ext4 -q -m 1 -L $label "$volume"
    mkdir -p "$data"
    mount "$volume" "$data"
}

unlock() {
    local drive=$scratch/key
    mount --options X-mount.mkdir "$key_drive" "$drive"
    if [ "$found" = : ]; then
        if [ ! -s "$drive/$key_file" ]; then
            head --bytes 64 /dev/urandom >"$drive/$key_file"
            sync --file-system "$drive"
        fi
        # Adiantum, since the Pi 4 has no AES instructions. A random key needs no stretching.
        cryptsetup luksFormat --batch-mode --label $label-locked --key-size 256 \
            --cipher xchacha12,aes-adiantum-plain64 --sector-size 4096 \
            --pbkdf pbkdf2 --pbkdf-force-iterations 1000 "$partition" "$drive/$key_file"
    fi
    [ -b /dev/mapper/$label ] || cryptsetup open --key-file "$drive/$key_file" "$partition" $label ||
        fail "This key drive does not open the data. Plug in the station's own."
    umount "$drive"
    replace_line /etc/crypttab "^$label " \
        "$label UUID=$(cryptsetup luksUUID "$partition") /$key_file:LABEL=TBKEY luks,nofail,headless"
}
