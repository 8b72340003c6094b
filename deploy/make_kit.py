"""Make the offline kit, on a Debian or Ubuntu workstation with a network."""

import lzma
import shutil
import struct
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import click
import msgspec

from tbscreen.bundle.trust import read_bundle
from tbscreen.core.errors import TbscreenError
from tbscreen.station.kit import EDITION, PYTHONS, Edition, sign_kit
from tbscreen_export.signing import signing_key

CHECKOUT = Path(__file__).resolve().parent.parent
STATION = CHECKOUT / "deploy" / "station"
_GLIBC = 36  # Bookworm's, the older of the two
_SYSTEM_FACTS = ("etc/apt", "usr/share/keyrings", "usr/lib/os-release", "var/lib/dpkg/status")
_SECTOR_BYTES = 512
_SECOND_PARTITION_START = 470  # its place in a master boot record
_EXISTING = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("kit", type=click.Path(path_type=Path))
@click.argument("systems", nargs=-1, type=_EXISTING)
@click.option("--bundle", "bundles", multiple=True, type=_EXISTING, help="A bundle to install.")
def main(kit: Path, systems: tuple[Path, ...], bundles: tuple[Path, ...]) -> None:
    """Write a signed kit into the new folder KIT.

    SYSTEMS are the 64-bit Raspberry Pi OS Lite images (.img or .img.xz) that the cards will be
    written from, or root folders. The kit holds the Debian packages that each one lacks.
    With no system, the kit can only update stations.

    Example: python deploy/make_kit.py tbscreen-kit raspios-trixie-arm64-lite.img.xz
    """
    if kit.exists():
        raise click.ClickException(f"{kit} exists. Name a new folder.")
    try:
        with tempfile.TemporaryDirectory(dir=kit.resolve().parent, prefix=".kit.") as scratch:
            draft = Path(scratch) / "kit"
            shutil.copytree(STATION, draft)
            shutil.copytree(CHECKOUT / "firmware_configs", draft / "firmware_configs")
            (draft / "bundles").mkdir()
            for number, bundle in enumerate(bundles):
                read_bundle(bundle)
                shutil.copyfile(bundle, draft / "bundles" / f"{number:02}.zip")
            for number, system in enumerate(systems):
                add_debian_packages(draft, copy_facts(system, Path(scratch) / str(number)))
            add_wheels(draft, Path(scratch))
            edition = Edition(version("tbscreen"), f"{datetime.now(UTC):%Y%m%d-%H%M%S}")
            (draft / EDITION).write_bytes(msgspec.json.encode(edition))
            sign_kit(draft, signing_key())
            draft.rename(kit)
    except (TbscreenError, OSError, lzma.LZMAError, EOFError) as error:
        raise click.ClickException(f"{error} Check the files named and try again.") from None
    click.echo(f"Kit {edition} is in {kit}. Copy that folder to a USB drive.")


def add_wheels(kit: Path, scratch: Path) -> None:
    uv = (sys.executable, "-m", "uv", "--quiet")
    run(*uv, "build", "--wheel", "--out-dir", scratch, CHECKOUT)
    (own,) = scratch.glob("tbscreen-*.whl")
    platforms = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, _GLIBC + 1))]
    for python in PYTHONS.values():
        click.echo(f"Fetching wheels for Python {python}", err=True)
        folder, pins = kit / "wheels" / python, scratch / f"{python}.txt"
        target = (f"--python-version={python}", "--only-binary=:all:")
        # pip would judge requirements' markers by the workstation's Python, not the Pi's.
        run(
            *(*uv, "pip", "compile", CHECKOUT / "pyproject.toml", "--extra=xray", *target),
            *("--constraints", CHECKOUT / "constraints.txt", "--output-file", pins),
            f"--python-platform=aarch64-manylinux_2_{_GLIBC}",
        )
        run(
            *(sys.executable, "-m", "pip", "download", "--no-deps", *target),
            *("--requirement", pins, "--dest", folder),
            *(f"--platform={platform}_aarch64" for platform in platforms),
        )
        shutil.copy(own, folder)


def copy_facts(system: Path, root: Path) -> Path:
    """Copy what apt needs to know about a system, so that its own sources and keys are used."""
    image = None if system.is_dir() else root_partition(system, root.with_suffix(".img"))
    for fact in _SYSTEM_FACTS:
        folder = (root / fact).parent
        folder.mkdir(parents=True, exist_ok=True)
        if image:
            run("/usr/sbin/debugfs", "-R", f'rdump /{fact} "{folder}"', image)
        elif (system / fact).exists():
            run("cp", "--recursive", system / fact, folder)
        if not (root / fact).exists():
            raise click.ClickException(f"{system} has no /{fact}. Give a Raspberry Pi OS image.")
    return root


def root_partition(image: Path, plain: Path) -> str:
    """The image's second partition, as debugfs names it."""
    if image.suffix == ".xz":
        with lzma.open(image) as source, plain.open("wb") as target:
            shutil.copyfileobj(source, target)
    else:
        plain.symlink_to(image.resolve())
    with plain.open("rb") as file:
        record = file.read(_SECTOR_BYTES).ljust(_SECTOR_BYTES)
    (start,) = struct.unpack_from("<I", record, _SECOND_PARTITION_START)
    return f"{plain}?offset={start * _SECTOR_BYTES}"


def add_debian_packages(kit: Path, root: Path) -> None:
    facts = (root / "usr/lib/os-release").read_text(encoding="utf-8")
    status = root / "var/lib/dpkg/status"
    release = next((name for name in PYTHONS if f"VERSION_CODENAME={name}\n" in facts), None)
    if release is None or b"\nArchitecture: arm64\n" not in status.read_bytes():
        raise click.ClickException("A system is not 64-bit Bookworm or Trixie. Give one that is.")
    click.echo(f"Fetching Debian packages for {release}", err=True)
    sources = root / "etc/apt"
    for path in filter(Path.is_file, sources.glob("sources.list*/*")):
        keys = path.read_text(encoding="utf-8").replace("/usr/share/", f"{root}/usr/share/")
        path.write_text(keys, encoding="utf-8")
    folder = kit / "debs" / release
    (folder / "partial").mkdir(parents=True)
    (root / "lists" / "partial").mkdir(parents=True)
    settings = {
        "APT::Architecture": "arm64",
        "APT::Sandbox::User": "root",
        "APT::Update::Error-Mode": "any",
        "Debug::NoLocking": "true",
        "Dir::Cache": root,
        "Dir::Cache::Archives": folder,
        "Dir::Etc": sources,
        "Dir::State": root,
        "Dir::State::Status": status,
    }
    apt = ["apt-get", *(f"--option={name}={value}" for name, value in settings.items())]
    apt.append("--option=APT::Architectures=arm64")
    wanted = run("bash", STATION / "packages.sh", root).split()
    run(*apt, "update")
    run(*apt, "install", "--yes", "--download-only", "--no-install-recommends", *wanted)
    (folder / "partial").rmdir()
    (folder / "Packages").write_text(run("apt-ftparchive", "packages", ".", cwd=folder))


def run(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        cause = " ".join(done.stderr.strip().splitlines()[-3:])
        raise click.ClickException(f"{Path(command[0]).name} failed: {cause}")
    return done.stdout


if __name__ == "__main__":
    main()
