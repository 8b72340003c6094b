"""Model cards for trained and adapted smear bundles."""

from tbscreen.bundle.archive import Bundle
from tbscreen.bundle.manifest import MODEL_CARD
from tbscreen_export.learning.adaptation import FOLDS, Adapted
from tbscreen_export.learning.training import Material, Trained
from tbscreen_export.recalibration import describe

_STAINS = {"auramine": "auramine-stained", "zn": "Ziehl-Neelsen"}
_WARNING = "It is not an approved medical device: a person reviews every result."
COMPARED = {
    "min_score": "Threshold",
    "false_alarms": "False alarms on negative slides",
    "false_alarms_per_mm2": "The same, per mm²",
    "bacilli_per_mm2": "Detections per mm² on positive slides, less false alarms",
    "positives_called_positive": "Positive slides called positive",
    "positives_called_negative": "Positive slides called negative",
    "negatives_called_positive": "Negative slides called positive",
    "negatives_called_negative": "Negative slides called negative",
    "inconclusive": "Slides left inconclusive",
}


def training_card(
    name: str, material: Material, trained: Trained, about: str, unmarked_share: float
) -> str:
    fields, measured = material.fields, trained.validation
    if trained.saw_negatives:
        source = "on held-out negative slides"
    else:
        source = (
            "as detections that matched no box, because no negative slide was held out. Some of "
            "those are unmarked bacilli, so the true rate on negative slides is unknown"
        )
    alarms = "those false alarms"
    if unmarked_share and not trained.saw_negatives:
        alarms += f", less the {unmarked_share:.0%} that were judged to be unmarked bacilli"
    groups = "slides or capture runs" if material.by_slide else "parts of slides"
    caution = "" if material.by_slide else "**Validation was not by slide, so it is optimistic.** "
    return f"""# {name}

Finds acid-fast bacilli in {_STAINS[material.smear.stain]} smears. {_WARNING}

{trained.model.description}

## Data

{len(fields)} fields with {sum(len(field.boxes) for field in fields):,} boxes from \
{len({field.group for field in fields})} {groups}, at about \
{trained.smear.um_per_px:g} µm a pixel, and {len(material.negatives)} negative slides.

{about}

## Validation

{caution}The same recipe was first fitted without {len(trained.held_out)} of them. On their \
{measured.fields} fields and {measured.bacilli} boxes, which also set the threshold of \
{trained.smear.min_score:.3f}:

| AP50 | AP, centre in box | Sensitivity | Precision | False alarms per mm² |
|---|---|---|---|---|
| {measured.ap50:.3f} | {measured.ap_centre:.3f} | {measured.sensitivity:.3f} | \
{measured.precision:.3f} | {measured.false_alarms_per_mm2:.3g} |

False alarms were counted {source}.

## Betas

These are provisional. The negative beta is fitted to {alarms}, with small slides \
pooled. The positive one adds what the measured sensitivity would find on slides from 1+ to 3+. \
Refit both to real slides with `tbscreen-export calibrate`.

{describe(trained.smear.calibration)}
"""


def comparison(adapted: Adapted) -> list[tuple[str, str, str]]:
    return [
        (title, f"{getattr(adapted.old, key):.4g}", f"{getattr(adapted.new, key):.4g}")
        for key, title in COMPARED.items()
    ]


def validation_rows(trained: Trained) -> list[tuple[str, str]]:
    measured = trained.validation
    alarms = "False alarms on negative slides" if trained.saw_negatives else "Unboxed detections"

    def within(value: float, interval: tuple[float, float]) -> str:
        return f"{value:.3g} ({interval[0]:.3g} to {interval[1]:.3g})"

    return [
        ("Fields", f"{measured.fields}, {measured.fields_refused} of them refused"),
        ("Boxes", str(measured.bacilli)),
        ("AP50", f"{measured.ap50:.3f}"),
        ("AP, centre in box", f"{measured.ap_centre:.3f}"),
        ("Threshold", f"{trained.smear.min_score:.3f}"),
        ("Sensitivity", within(measured.sensitivity, measured.sensitivity_interval)),
        ("Precision on boxed fields", within(measured.precision, measured.precision_interval)),
        (alarms, f"{measured.false_alarms} in {measured.false_alarm_area_mm2:.3g} mm²"),
        ("The same, per mm²", within(measured.false_alarms_per_mm2, measured.false_alarm_interval)),
    ]


def adaptation_card(name: str, old: Bundle, adapted: Adapted, slides: int, crops: int) -> str:
    table = "\n".join(f"| {' | '.join(row)} |" for row in comparison(adapted))
    earlier = old.file(MODEL_CARD).decode(errors="replace").splitlines()
    quoted = "\n".join(f"> {line}".rstrip() for line in earlier)
    return f"""# {name}

The bundle {old.name} ({old.sha256[:12]}), adapted to one site from {slides} slides known only as \
positive or negative and {crops} reviewed crops. The bacilli of those slides are model-labelled.
{_WARNING}

{adapted.model.description}

## Old against new

The slides were split {FOLDS} ways, and each was read by a detector trained without it. The new \
threshold and betas come from these same readings, so the new slide decisions are optimistic.

| | Old | New |
|---|---|---|
{table}

{describe(adapted.smear.calibration)}

## The card of {old.name}

{quoted}
"""
