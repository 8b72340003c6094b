import re
from typing import get_args

import pytest

from tbscreen.devices.profile import PROFILE_FILE, Profile, Sensor, find_profile
from tbscreen.settings import BadSettings, read_settings, write_settings
from tests.support import ROOT

FIRMWARE = ROOT / "firmware_configs"
EXAMPLES = sorted(FIRMWARE.glob("microscopes/*.toml"))
FRAGMENTS = sorted(FIRMWARE.glob("config/*.txt"))


def test_a_pixel_size_alone_describes_a_microscope_moved_by_hand(tmp_path):
    (tmp_path / PROFILE_FILE).write_text("um_per_px = 0.3")
    profile = find_profile(tmp_path / "none", tmp_path)
    assert (profile.um_per_px, profile.stage.kind, profile.light.kind) == (0.3, "hand", "manual")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_profile_loads_and_survives_saving(path, tmp_path):
    profile = read_settings(path, Profile)
    write_settings(tmp_path / PROFILE_FILE, profile)
    assert find_profile(tmp_path) == profile


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("[camera]\nexposure = 5", "unknown field `exposure`"),
        ("[camera]\ngain = nan", "gain"),
        ("[stage]\nlowest_um = [0, 0, 600]", "below highest_um"),
        ("[stage]\num_per_step = [0.07, 0, 0.05]", "cannot be 0"),
        ("[light]\nkind = 'sangaboard'", "needs a Sangaboard stage"),
    ],
)
def test_a_mistaken_profile_names_its_fault(tmp_path, table, words):
    (tmp_path / PROFILE_FILE).write_text(f"um_per_px = 0.3\n{table}")
    with pytest.raises(BadSettings, match=words):
        find_profile(tmp_path)


def test_every_sensor_has_a_fragment_and_an_example():
    overlays = re.findall(r"^dtoverlay=(imx\d+)$", "".join(map(_text, FRAGMENTS)), re.MULTILINE)
    examples = {read_settings(path, Profile).camera.sensor for path in EXAMPLES}
    assert set(overlays) == examples == set(get_args(Sensor))


@pytest.mark.parametrize("path", FRAGMENTS, ids=lambda path: path.stem)
def test_fragments_can_be_joined_in_any_order(path):
    lines = [line for line in _text(path).splitlines() if not line.startswith("#")]
    sections = [line for line in lines if line.startswith("[")]
    assert (lines[0], sections[-1], _text(path)[-1]) == (sections[0], "[all]", "\n")
    # The firmware ignores whatever follows a line's 98th character.
    assert all(re.fullmatch(r"\[\w+]|\w+=\S+", line) and len(line) <= 98 for line in lines)
    assert f"`{path.name}`" in _text(FIRMWARE / "README.md")


def _text(path):
    return path.read_text(encoding="utf-8")
