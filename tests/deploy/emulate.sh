#!/bin/bash
# Runs a command in private namespaces where arm64 programs start under qemu.
# Needs root and Linux 6.7, from which each user namespace has its own binfmt_misc.
# Usage: emulate.sh QEMU COMMAND...
set -euo pipefail

case ${EMULATE_STAGE:-outside} in
outside)
    # Packages hand files to their own users, so every user must exist inside.
    outer=$(readlink /proc/$$/ns/user)
    (
        while [ "$(readlink /proc/$$/ns/user)" = "$outer" ]; do sleep 0.05; done
        cat >/proc/$$/uid_map <<<"0 0 65536"
        cat >/proc/$$/gid_map <<<"0 0 65536"
    ) &
    EMULATE_STAGE=unmapped exec unshare --user bash "$0" "$@"
    ;;
unmapped)
    until grep -q . /proc/self/gid_map; do sleep 0.05; done
    EMULATE_STAGE=inside exec unshare --mount --pid --kill-child --mount-proc bash "$0" "$@"
    ;;
inside)
    magic='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
    mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
    mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
    echo ":arm64:M::$magic:$mask:$1:F" >/proc/sys/fs/binfmt_misc/register
    shift
    # The Pi 4's processor, which is also far quicker to emulate than the default.
    QEMU_CPU=cortex-a72 env --unset=EMULATE_STAGE "$@"
    ;;
esac
