"""A slide's result, for programs and for people."""

from typing import Any

import click

from tbscreen.cli.output import printable
from tbscreen.core.fixedpoint import NANO
from tbscreen.core.posterior import p_negative_of
from tbscreen.core.refusal import Refusal
from tbscreen.core.sequential import Decision
from tbscreen.store.scans import Scan

_COLOURS = {Decision.POSITIVE: "red", Decision.NEGATIVE: "green", Decision.INCONCLUSIVE: "yellow"}
_CALIBRATIONS = {
    "built-in": "built-in, not fitted to this site",
    "site": "this site's",
    "paper": "the paper's, not fitted to this detector",
}


def slide_line(scan: Scan) -> dict[str, Any]:
    result, evidence = scan.result, scan.result.evidence
    return {
        "specimen": result.specimen,
        "decision": result.decision,
        "p_negative": p_negative_of(evidence.log_odds_nano),
        "log_odds": evidence.log_odds_nano / NANO,
        "grade": result.grade,
        "provisional": result.provisional,
        "scale": result.scale,
        "bacilli": evidence.bacilli,
        "fields_used": evidence.fields,
        "fields_refused": sum(result.refused.values()),
        "refused": result.refused,
        "area_mm2": evidence.area_mm2,
        "reason": why_inconclusive(scan),
        "um_per_px": scan.started.pm_per_px / 1e6,
        "calibration": result.calibration,
        "bundle": scan.started.bundle,
        "bundle_sha256": scan.started.bundle_sha256,
        "scan": scan.name,
        "started_at": scan.started_at,
        "finished": scan.finished,
    }


def why_inconclusive(scan: Scan) -> str | None:
    if scan.result.decision is not Decision.INCONCLUSIVE:
        return None
    if not scan.finished:
        return "the scan did not finish"
    if scan.result.mostly_blurred and scan.result.evidence.fields:
        return "most fields are out of focus: take them again"
    if scan.result.refused.get(Refusal.WRONG_STAIN, 0) > scan.result.evidence.fields:
        other = "zn" if scan.started.stain == "auramine" else "auramine"
        return f"most fields are not of this bundle's stain: try --bundle {other}"
    length_um2 = scan.started.rule.scale.length_um2
    if scan.result.evidence.area_um2 < length_um2:
        return f"too little area: a negative needs {length_um2 / 1e6:g} mm² of usable smear"
    if scan.started.pixel_size_guessed:
        return "this camera's pixel size is unknown: give --um-per-px"
    return "too many detections for a negative: review them"


def print_slide(scan: Scan) -> None:
    result, evidence = scan.result, scan.result.evidence
    verdict = click.style(result.decision.upper(), fg=_COLOURS[result.decision], bold=True)
    why = why_inconclusive(scan)
    click.echo(f"{printable(result.specimen)}: {verdict}{f' ({why})' if why else ''}")
    refused = ", ".join(f"{count} {reason}" for reason, count in sorted(result.refused.items()))
    rows = {
        "Grade": f"{result.grade}{', provisional' if result.provisional else ''} ({result.scale})",
        "Detections": evidence.bacilli,
        "Examined": f"{evidence.area_mm2:.2f} mm² in {evidence.fields} fields, "
        f"at {scan.started.pm_per_px / 1e6:g} µm per pixel",
        "Refused": refused or "none",
        "P(negative)": f"{p_negative_of(evidence.log_odds_nano):.3g}",
        "Calibration": _CALIBRATIONS[result.calibration],
        "Bundle": f"{scan.started.bundle} {scan.started.bundle_sha256[:12]}",
    }
    for name, value in rows.items():
        click.echo(f"  {name:<12} {printable(value)}")
    click.echo("  This is the machine's proposal. A person must review it before it is reported.")
