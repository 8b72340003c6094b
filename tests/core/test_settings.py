from typing import Literal

import msgspec
import pytest

from tbscreen.settings import BadSettings, read_settings, write_settings


class Lens(msgspec.Struct, forbid_unknown_fields=True):
    um_per_px: float
    name: str | None = None
    light: Literal["led", "lamp"] = "lamp"


@pytest.mark.parametrize("text", ["um_per_px = 0.25", "\ufeff# mine\r\n\r\nUM-per-px = '0.25'\r\n"])
def test_settings_read_the_same_however_they_were_saved(tmp_path, text):
    (tmp_path / "s.toml").write_bytes(text.encode())
    assert read_settings(tmp_path / "s.toml", Lens) == Lens(0.25)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("um_per_px = 0,25", "decimal point"),
        ("um_per_px = 1\nnmae = 'x'", "nmae"),
        ("um_per_px = 1\nUM_PER_PX = 2", "twice"),
        ("a = " + "[" * 5000, "Correct that setting"),
    ],
)
def test_bad_settings_are_refused_by_their_cause(tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(BadSettings, match=cause):
        read_settings(tmp_path / "s.toml", Lens)


def test_a_choice_may_be_in_capitals_and_free_text_keeps_its_own(tmp_path):
    (tmp_path / "s.toml").write_text("um_per_px = 1\nlight = 'LED'\nname = 'LED'")
    assert read_settings(tmp_path / "s.toml", Lens) == Lens(1, "LED", "led")


def test_written_settings_read_back(tmp_path):
    write_settings(tmp_path / "s.toml", Lens(0.31))
    assert read_settings(tmp_path / "s.toml", Lens) == Lens(0.31)
