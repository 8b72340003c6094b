import cv2
import pytest

from tbscreen.bundle.trust import open_bundle
from tbscreen.core.errors import BadInput
from tbscreen.core.sequential import PRESETS, Decision
from tbscreen.vision.tally import Tally
from tbscreen_export.cohorts import CountedSlide, count_folders
from tbscreen_export.main import main
from tbscreen_export.slide_folders import find_slides
from tests.learning.drawn import write_zn_slide, zn_field
from tests.support import refusal

RULE = PRESETS["safe"]


@pytest.fixture
def slide(tmp_path):
    write_zn_slide(tmp_path / "slide", 0, 2, rods=0, size=(200, 160))
    return tmp_path / "slide"


@pytest.mark.parametrize("command", ["calibrate", "evaluate", "adapt"])
def test_a_slide_of_both_kinds_is_refused(command, slide, tmp_path):
    arguments = "--positive", slide, "--negative", tmp_path, "--bundle", "zn"
    assert "both positive and" in refusal(main, command, *arguments, "--out", tmp_path / "out")


def test_a_slide_named_twice_counts_once(slide, tmp_path):
    assert len(find_slides([], [slide, tmp_path], None, open_bundle("zn"))) == 1


def test_another_cameras_pixel_size_is_never_guessed(slide):
    (slide / "microscope.toml").unlink()
    with pytest.raises(BadInput, match="--um-per-px"):
        find_slides([slide], [], None, open_bundle("zn"))


def test_a_slides_thumbnails_are_not_taken_for_the_slide(slide):
    (slide / "notes").mkdir()
    assert [found.folder for found in find_slides([slide], [], None, open_bundle("zn"))] == [slide]
    write_zn_slide(slide / "thumbnails", 1, 1, rods=0, size=(64, 64))
    with pytest.raises(BadInput, match="one slide or several"):
        find_slides([slide], [], None, open_bundle("zn"))


def test_blurred_frames_are_noted_and_repeats_left_out(slide):
    cv2.imwrite(str(slide / "0b.png"), cv2.GaussianBlur(zn_field(6)[0], (0, 0), 4))
    (slide / "2.png").write_bytes((slide / "0.png").read_bytes())
    (counted,) = count_folders(open_bundle("zn"), [], [slide], None)
    assert (len(counted.fields), counted.blurred_after) == (2, [1])


@pytest.mark.parametrize(
    ("blurred_after", "decision"),
    [
        ([0] * 20, Decision.NEGATIVE),
        ([0] * 21, Decision.INCONCLUSIVE),
        ([10] * 99, Decision.NEGATIVE),  # the station had stopped by then
    ],
)
def test_a_mostly_blurred_slide_is_never_negative(blurred_after, decision):
    fields = [Tally(RULE.scale.length_um2 // 10, 0, 0)] * 12
    assert CountedSlide("", "negative", fields, blurred_after).read(RULE)[0] is decision
