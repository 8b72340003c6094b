"""A candidate with the smear around it, for a closer look."""

import cv2

from tbscreen.station.home import Home
from tbscreen.station.pictures import picture_path
from tbscreen.store import scans
from tbscreen.store.database import Store

_WIDTH_UM, _HEIGHT_UM = 90, 60
_SHOWN_WIDTH_PX = 720
_MARK_UM = 8
_MARK_COLOUR = (85, 190, 240)


def surroundings_of(home: Home, store: Store, scan: scans.Scan, number: int) -> bytes | None:
    """A JPEG with the candidate ringed, or None if the field's picture has been cleared away."""
    places = [(f.number, c.box) for f in scans.fields_of(store, scan.name) for c in f.candidates]
    if number >= len(places):
        return None
    field, (xmin, ymin, xmax, ymax) = places[number]
    path = picture_path(home, scan.name, field)
    picture = cv2.imread(str(path)) if path.exists() else None
    if picture is None:
        return None
    px_per_um = 1e6 / scan.started.pm_per_px
    width, height = round(_WIDTH_UM * px_per_um), round(_HEIGHT_UM * px_per_um)
    x, y = (xmin + xmax) // 2, (ymin + ymax) // 2
    left = max(0, min(x - width // 2, picture.shape[1] - width))
    top = max(0, min(y - height // 2, picture.shape[0] - height))
    zoom = _SHOWN_WIDTH_PX / width
    part = picture[top : top + height, left : left + width]
    shown = cv2.resize(part, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    centre = round((x - left) * zoom), round((y - top) * zoom)
    cv2.circle(shown, centre, round(_MARK_UM * px_per_um * zoom), _MARK_COLOUR, 2, cv2.LINE_AA)
    return cv2.imencode(".jpg", shown)[1].tobytes()
