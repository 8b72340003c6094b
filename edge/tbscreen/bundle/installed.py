"""The bundles that a station has installed, newest last, so that it can go back."""

from pathlib import Path
from typing import Literal

from tbscreen.bundle.archive import Bundle, BundleDamaged, BundleError
from tbscreen.bundle.trust import open_bundle, read_bundle
from tbscreen.core.durable import write_durably

Role = Literal["smear", "xray"]
_BUILT_IN = {"smear": "auramine", "xray": "xray"}


class InstalledBundles:
    def __init__(self, folder: Path, role: Role) -> None:
        self._folder = folder
        self._role = role
        self._list = folder / f"{role}.txt"

    def history(self) -> list[str]:
        """Hashes, oldest first. With none, the built-in bundle is in use."""
        return self._list.read_text(encoding="ascii").split() if self._list.exists() else []

    def current(self) -> Bundle:
        history = self.history()
        if not history:
            return open_bundle(_BUILT_IN[self._role])
        return self._read(history[-1])

    def add(self, bundle: Bundle, content: bytes) -> None:
        """Put a checked bundle in use. The file goes first, so the list never names a lost one."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_durably(self._folder / f"{bundle.sha256}.zip", content)
        history = self.history()
        if history[-1:] != [bundle.sha256]:
            self._write([*history, bundle.sha256])

    def roll_back(self) -> None:
        history = self.history()
        if not history:
            raise BundleError("The built-in bundle is in use, and there is none before it.")
        self._write(history[:-1])

    def forget_signer(self, public_key: str) -> bool:
        """Drop that key's bundles, so that none runs or is rolled back to. True if one ran."""
        history = self.history()
        kept = [name for name in history if self._signer(name) != public_key]
        if kept != history:
            self._write(kept)
        return kept[-1:] != history[-1:]

    def _signer(self, sha256: str) -> str | None:
        try:
            return self._read(sha256).signer
        except BundleError:
            return None  # a damaged bundle cannot run

    def _read(self, sha256: str) -> Bundle:
        path = self._folder / f"{sha256}.zip"
        bundle = read_bundle(path)
        if bundle.sha256 != sha256:
            raise BundleDamaged(str(path), "it is not the one that was installed")
        return bundle

    def _write(self, history: list[str]) -> None:
        write_durably(self._list, "".join(f"{name}\n" for name in history).encode())
