import io
import zipfile

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nacl.signing import SigningKey

from tbscreen.bundle import archive
from tbscreen.bundle.archive import (
    BundleDamaged,
    BundleError,
    BundleUntrusted,
    pack_bundle,
    unpack_bundle,
)
from tbscreen.bundle.installed import InstalledBundles
from tbscreen.bundle.manifest import MANIFEST, MODEL_CARD, SIGNATURE, Manifest
from tbscreen.bundle.models import SelfTestFailed, model_files, replay_reference
from tbscreen.bundle.trust import AcceptedKeys, open_bundle

KEY = SigningKey(bytes(32))
PLAIN = Manifest(name="doubler", kind="xray")
FILES = {MODEL_CARD: b"# Card", **model_files("m", b"x2", np.arange(3.0), np.arange(3.0) * 2, 1e-3)}
PACKED = pack_bundle(PLAIN, FILES, KEY)


def repacked(changes):
    with zipfile.ZipFile(io.BytesIO(PACKED)) as original:
        members = {name: original.read(name) for name in original.namelist()} | changes
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as changed:
        for name, content in members.items():
            if content is not None:
                changed.writestr(name, content)
    return packed.getvalue()


def test_a_bundle_reads_back_and_keeps_its_hash_when_zipped_again():
    bundle = unpack_bundle(PACKED, "b.zip")
    assert (bundle.name, bundle.files) == ("doubler", FILES)
    assert unpack_bundle(repacked({}), "b.zip").sha256 == bundle.sha256


@pytest.mark.parametrize(
    "changes",
    [
        {"m": b"x3"},
        {"m": None},
        {"extra": b""},
        {MANIFEST: b"{}"},
        {MANIFEST: None},
        {SIGNATURE: b"?"},
    ],
)
def test_any_change_to_a_bundle_is_refused(changes):
    with pytest.raises(BundleDamaged):
        unpack_bundle(repacked(changes), "b.zip")


def test_an_unsigned_bundle_is_refused():
    with pytest.raises(BundleUntrusted, match="not signed"):
        unpack_bundle(repacked({SIGNATURE: None}), "b.zip")


def test_a_bundle_from_a_newer_release_asks_for_an_update():
    newer = pack_bundle(msgspec.structs.replace(PLAIN, format=2, kind="new"), FILES, KEY)
    with pytest.raises(BundleError, match="Update"):
        unpack_bundle(newer, "b.zip")


def test_a_bundle_that_inflates_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(archive, "MAX_BUNDLE_BYTES", 10**5)
    with pytest.raises(BundleError, match="over the limit"):
        unpack_bundle(repacked({"m": bytes(10**6)}), "b.zip")


@given(st.integers(0, len(PACKED) - 1), st.integers(1, 255), st.booleans())
def test_a_flipped_or_cut_bundle_is_refused_or_unchanged(place, flip, cut):
    content = bytearray(PACKED)
    content[place] ^= flip
    try:
        bundle = unpack_bundle(bytes(content[:place] if cut else content), "b.zip")
    except BundleError:
        return
    assert bundle == unpack_bundle(PACKED, "b.zip")


def test_a_bundle_file_opens_only_while_its_key_is_accepted(tmp_path):
    path, keys, key = (
        tmp_path / "b.zip",
        AcceptedKeys(tmp_path / "keys"),
        bytes(KEY.verify_key).hex(),
    )
    path.write_bytes(PACKED)
    keys.accept(key.upper(), "Regional laboratory")
    assert open_bundle(path, keys.owners()).name == "doubler"
    keys.withdraw(key)
    with pytest.raises(BundleUntrusted, match=f"tbscreen trust {key}"):
        open_bundle(path, keys.owners())


def test_taking_a_built_in_name_earns_no_trust(tmp_path):
    (tmp_path / "b.zip").write_bytes(
        pack_bundle(Manifest(name="auramine", kind="cascade"), FILES, KEY)
    )
    with pytest.raises(BundleUntrusted):
        open_bundle(tmp_path / "b.zip")


@pytest.mark.parametrize("model", [lambda x: x * 2.01, lambda x: x * np.nan, lambda x: x[:1]])
def test_a_model_that_drifts_fails_its_self_test(model):
    bundle = unpack_bundle(PACKED, "b.zip")
    replay_reference(bundle, "m", lambda x: x * 2)
    with pytest.raises(SelfTestFailed):
        replay_reference(bundle, "m", model)


def test_rolling_back_ends_at_the_built_in_bundle(tmp_path):
    installed = InstalledBundles(tmp_path, "smear")
    for _ in range(2):
        installed.add(unpack_bundle(PACKED, "b.zip"), PACKED)
    assert installed.current().name == "doubler"
    installed.roll_back()
    assert installed.current().name == "auramine"
    with pytest.raises(BundleError, match="none before"):
        installed.roll_back()
