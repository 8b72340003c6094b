import io
import zipfile
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nacl.signing import SigningKey

from tbscreen import load_detector
from tbscreen.bundle import archive
from tbscreen.bundle.archive import (
    BundleDamaged,
    BundleError,
    BundleUntrusted,
    pack_bundle,
    unpack_bundle,
)
from tbscreen.bundle.installed import InstalledBundles
from tbscreen.bundle.manifest import MANIFEST, MODEL_CARD, SIGNATURE, Manifest, Signature
from tbscreen.bundle.models import SelfTestFailed, model_files, replay_reference
from tbscreen.bundle.trust import AcceptedKeys, open_bundle
from tbscreen.cli.main import main
from tbscreen.simulate.optics import Optics
from tbscreen.simulate.render import render
from tbscreen.simulate.smear import Smear
from tbscreen.station.home import Home
from tests.support import json_lines, refusal, run

KEY = SigningKey(bytes(32))
PLAIN = Manifest(name="doubler", kind="xray")
FILES = {MODEL_CARD: b"# Card", **model_files("m", b"x2", np.arange(3.0), np.arange(3.0) * 2, 1e-3)}
PACKED = pack_bundle(PLAIN, FILES, KEY)
FROZEN = Path(__file__).parents[1] / "released" / "signed-by-0.1.0.zip"
FROZEN_KEY = "047e172839e35bcc861d0b4fe2a1ba37c96a362a26a736c1ab0b3c2e71da3d79"

file_names = st.text("abé痰./ _-", min_size=1)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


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


@given(st.dictionaries(file_names, st.binary(), max_size=5), st.text(), json_values)
def test_whatever_is_packed_reads_back(files, name, setting):
    files = {**files, MODEL_CARD: b""}
    packed = pack_bundle(Manifest(name=name, kind="xray", model={"a": setting}), files, KEY)
    bundle = unpack_bundle(packed, "b.zip")
    assert (bundle.name, bundle.files, bundle.manifest.model) == (name, files, {"a": setting})


@given(
    st.sampled_from([*FILES, MANIFEST, SIGNATURE]) | file_names,
    st.none() | st.binary() | json_values.map(msgspec.json.encode),
)
def test_no_member_can_be_added_changed_or_dropped(name, content):
    try:
        bundle = unpack_bundle(repacked({name: content}), "b.zip")
    except BundleError:
        return
    assert bundle == unpack_bundle(PACKED, "b.zip")


@given(st.lists(st.tuples(st.integers(-420, -1), st.sampled_from([0, 1, 8, 99, 128, 255]))))
def test_a_scrambled_index_is_refused_or_harmless(damage):
    content = bytearray(PACKED)
    for place, value in damage:
        content[place] = value
    try:
        bundle = unpack_bundle(bytes(content), "b.zip")
    except BundleError:
        return
    assert bundle == unpack_bundle(PACKED, "b.zip")


@given(st.data())
def test_a_signed_manifest_with_any_wrong_value_is_read_or_refused_in_one_line(data):
    with zipfile.ZipFile(FROZEN) as frozen:
        table = manifest = {**msgspec.json.decode(frozen.read(MANIFEST)), "files": {}}
    for key in data.draw(st.sampled_from([(), ("smear",), ("smear", "calibration")])):
        table = table[key]
    table[data.draw(st.sampled_from(sorted(table)))] = data.draw(json_values)
    signed = msgspec.json.encode(manifest)
    signature = Signature(bytes(KEY.verify_key).hex(), KEY.sign(signed).signature.hex())
    members = {**dict.fromkeys(FILES), MANIFEST: signed, SIGNATURE: msgspec.json.encode(signature)}
    try:
        bundle = unpack_bundle(repacked(members), "b.zip")
    except BundleError:
        return
    assert bundle.name == manifest["name"]


def test_a_bundle_signed_by_the_first_release_still_installs_and_runs(tmp_path):
    data = ("--data", tmp_path)
    (shown,) = json_lines(main, "bundle", "show", FROZEN, *data)
    assert shown["sha256"] == "cb2349ffc3b959dbb8c9285c8cf99ef267df28a291bb9b3fb3f680d90e8f2415"
    assert not shown["trusted"]
    assert "not accepted" in refusal(main, "bundle", "install", FROZEN, *data)
    json_lines(main, "trust", FROZEN_KEY, *data)
    assert run(main, "bundle", "install", FROZEN, *data).exit_code == 0
    smear = Home(tmp_path).open_bundle().smear
    assert (smear.min_score, smear.frame_px, smear.scale) == (0.929, (2592, 1944), "who-fm-200x")
    assert smear.calibration.negative.b_nano == 16_462_705_491_464
    frame = render(Smear(1, 200), Optics(1296, 972)).frame
    assert load_detector(FROZEN, data=tmp_path).analyse(frame).usable


def test_withdrawing_a_key_takes_its_bundles_out_of_use(tmp_path):
    home, key = Home(tmp_path), bytes(KEY.verify_key).hex()
    other = pack_bundle(Manifest(name="other", kind="xray"), FILES, SigningKey(b"1" * 32))
    home.accepted_keys.accept(key)
    (tmp_path / "accepted-keys" / f"._{key}.key").write_bytes(b"\xff")  # as macOS leaves
    for content in (PACKED, other, PACKED):
        home.installed("xray").add(unpack_bundle(content, "b.zip"), content)
    result = run(main, "trust", key.upper(), "--withdraw", "--data", tmp_path, "--json")
    assert (result.stdout, result.stderr.split()[:3]) == ("", ["Now", "using", "other"])
    home.installed("xray").roll_back()
    assert home.open_bundle(role="xray").name == "xray"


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
