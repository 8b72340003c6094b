#!/bin/bash
# Runs a command inside a root, with no network and none of the machine's disks.
# SHARED appears at /mnt. Run it through emulate.sh, whose namespaces take the mounts away again.
# Usage: enter.sh ROOT SHARED COMMAND...
set -euo pipefail
root=$1 shared=$2
shift 2

mount -t tmpfs -o mode=755 none "$root/dev"
for device in null zero full random urandom tty; do
    touch "$root/dev/$device"
    mount --bind "/dev/$device" "$root/dev/$device"
done
ln -s /proc/self/fd "$root/dev/fd"
mount -t tmpfs -o X-mount.mkdir none "$root/dev/shm"
mount -t proc none "$root/proc"
mount --bind -o ro,X-mount.mkdir /sys/devices/system/cpu "$root/sys/devices/system/cpu"
mount --bind "$shared" "$root/mnt"
# Emulating these file tools would take most of the time. Packages' own programs run as arm64.
for folder in /usr/lib64 /usr/lib/x86_64-linux-gnu; do
    mount --bind -o ro,X-mount.mkdir "$folder" "$root$folder"
done
ln -sfT usr/lib64 "$root/lib64"
mkdir -p "$root/opt/native"
cp /usr/bin/{dpkg-deb,dpkg-split,tar,rm,sed,grep,find,sort} "$root/opt/native"
cp /usr/bin/{ln,cp,mv,cat,mkdir,readlink,basename,dirname} "$root/opt/native"
echo 'DPkg::Path "/opt/native:/usr/sbin:/usr/bin";' >"$root/etc/apt/apt.conf.d/native"
echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/quick"
# Stands in for the card's third partition.
mount --bind -o X-mount.mkdir "$root/var/lib/tbscreen" "$root/var/lib/tbscreen"
exec unshare --net chroot "$root" env -i QEMU_CPU="${CPU:-$QEMU_CPU}" \
    PATH=/usr/local/bin:/usr/sbin:/usr/bin "$@"
