"""Small ext4 images that stand in for an SD card. They need root."""

import subprocess
from contextlib import contextmanager


def blank_card(image, megabytes=32):
    image.unlink(missing_ok=True)
    options = ["-q", "-b", "4096", "-m", "0", "-E", "lazy_itable_init=0,lazy_journal_init=0"]
    subprocess.run(["mkfs.ext4", *options, image, f"{megabytes}M"], check=True, capture_output=True)
    return image


@contextmanager
def mounted(image):
    folder = image.with_suffix(".mounted")
    folder.mkdir(exist_ok=True)
    # With no timed commit, only what a program flushes reaches the image.
    subprocess.run(["mount", "-o", "loop,noatime,commit=600", image, folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def cut_power(image, copy):
    """What a mounted card would hold if the power went now: the cache is not in the copy."""
    copy.unlink(missing_ok=True)  # an earlier copy may still be attached to its loop device
    subprocess.run(["cp", "--sparse=always", image, copy], check=True)
    return copy
