#!/bin/bash
# Builds a Debian root whose libcamera has a virtual camera, with the real picamera2 in /opt.
# Usage, as root: virtual_camera_root.sh FOLDER PYTHON
set -euo pipefail
root=$1 python=$2

rm -rf "$root"
mmdebstrap --quiet --variant=apt --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    --include=python3-libcamera,libcamera-ipa,libarchive13t64 \
    --include=python3-numpy,python3-pil,python3-prctl,python3-jsonschema trixie "$root"
"$python" -m pip install --quiet --target "$root/opt" --python-version 3.13 \
    --only-binary=:all: --no-deps \
    picamera2==0.3.38 piexif simplejpeg videodev2 av libarchive-c tqdm OpenEXR \
    opencv-python-headless==4.11.0.86 msgspec tomli-w pynacl cffi
