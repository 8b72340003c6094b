"""Installing a bundle on the station."""

from importlib.util import find_spec

from tbscreen.bundle.archive import Bundle, unpack_bundle
from tbscreen.bundle.trust import require_trusted
from tbscreen.station.home import Home


def install_bundle(home: Home, content: bytes, source: str) -> Bundle:
    """Put a bundle in use, only if it is whole, trusted and passes its self-test here."""
    bundle = unpack_bundle(content, source)
    require_trusted(bundle, home.accepted_keys.owners())
    self_test(bundle)
    home.installed("xray" if bundle.manifest.kind == "xray" else "smear").add(bundle, content)
    return bundle


def can_read_xrays() -> bool:
    return bool(find_spec("ai_edge_litert") and find_spec("pydicom"))


def self_test(bundle: Bundle) -> None:
    """Load the bundle's models, which replays their reference inputs."""
    if bundle.manifest.kind == "xray":
        from tbscreen.xray.reader import XrayReader

        XrayReader(bundle)
    else:
        from tbscreen.vision.loading import detector_for

        detector_for(bundle)
