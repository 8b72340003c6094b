"""What the kiosk says about an X-ray that gets no score."""

from tbscreen.kiosk.language import N_
from tbscreen.xray.refusal import FilmRefusal

REFUSALS: dict[str, str] = {
    FilmRefusal.UNREADABLE: N_("The file is damaged or is not a picture. Export it again."),
    FilmRefusal.COMPRESSION: N_("This DICOM compression is not supported. Export it uncompressed."),
    FilmRefusal.TOO_LARGE: N_("The picture is too large for an X-ray. Check the file."),
    FilmRefusal.TOO_SMALL: N_("The picture is too small. Export it at full size."),
    FilmRefusal.BLANK: N_("The picture is blank. Take the X-ray again."),
    FilmRefusal.NOT_XRAY: N_("This is not a chest X-ray. Choose another file."),
    FilmRefusal.LATERAL: N_("This is a lateral view. Choose the frontal one."),
    FilmRefusal.CT: N_("This is a CT slice. Choose a frontal chest X-ray."),
    FilmRefusal.CUT_OFF: N_("The lungs are cut off, or this is the abdomen. Take the X-ray again."),
    FilmRefusal.INVERTED: N_("Black and white are inverted. Export it with the bones white."),
    FilmRefusal.UPSIDE_DOWN: N_("The picture is upside down. Export it upright."),
    FilmRefusal.SIDEWAYS: N_("The picture is on its side. Export it upright."),
    FilmRefusal.SEVERAL: N_("This file holds several pictures. Export the frontal film alone."),
    FilmRefusal.NO_DETAIL: N_(
        "The lungs are blurred, burnt out or covered. Export or take the X-ray again."
    ),
    FilmRefusal.TOO_YOUNG: N_(
        "The model does not read patients under 15. A clinician must read this film."
    ),
}
