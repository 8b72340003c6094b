"""The report's charts, as SVG."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import expit

from tbscreen.core.posterior import PATCHES_PER_MM2, p_negative_of, patches_in
from tbscreen.core.sequential import MOST_LENGTHS, SafeRule
from tbscreen_export.box_metrics import ScoredField, rank_detections
from tbscreen_export.calibration import bound_log_odds
from tbscreen_export.cohorts import CountedSlide

_LINE_STYLES = ("-", "--", ":")


def bound_chart(rule: SafeRule) -> str:
    betas = rule.calibration.negative, rule.calibration.positive
    per_mm2 = np.geomspace(1e-3, 1e3, 200)
    log_odds = [bound_log_odds(*betas, rate / PATCHES_PER_MM2) for rate in per_mm2]
    axes = _axes("The bound, after endless fields", "Detections per mm²", "p(negative)")
    axes.semilogx(per_mm2, expit(log_odds))
    return _svg(_with_thresholds(axes, rule))


def all_zero_chart(rule: SafeRule) -> str:
    areas_um2 = np.linspace(0, MOST_LENGTHS * rule.scale.length_um2, 200).astype(int)
    log_odds = [rule.calibration.log_odds_nano(0, patches_in(int(area))) for area in areas_um2]
    axes = _axes("A slide with no detections", "Area examined, mm²", "p(negative)")
    axes.plot(areas_um2 / 1e6, [p_negative_of(value) for value in log_odds])
    axes.axvline(rule.scale.length_um2 / 1e6, color="grey", linestyle="-.", label="one length")
    return _svg(_with_thresholds(axes, rule))


def precision_chart(fields: Sequence[ScoredField], min_score: float) -> str:
    axes = _axes("Per bacillus", "Sensitivity", "Precision")
    by_centre, by_overlap = rank_detections(fields, "centre"), rank_detections(fields, "iou")
    axes.plot(*by_centre.curve()[1:], label="centre in the box")
    axes.plot(*by_overlap.curve()[1:], "--", label="overlap of at least half")
    in_use = by_centre.sensitivity(min_score), by_centre.precision(min_score)
    axes.plot(*in_use, "ko", label="the bundle's threshold")
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    return _svg(axes)


def fields_chart(rules: Mapping[str, SafeRule], slides: Sequence[CountedSlide]) -> str:
    axes = _axes("Fields read", "Fields", "Share of slides finished")
    for (name, rule), style in zip(rules.items(), _LINE_STYLES, strict=True):
        fields = [rule.read(slide.fields).fields for slide in slides]
        axes.ecdf(fields, linestyle=style, label=name)
    return _svg(axes)


def _axes(title: str, across: str, up: str) -> Axes:
    axes = Figure(figsize=(5.2, 3.4), layout="constrained").subplots()
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _with_thresholds(axes: Axes, rule: SafeRule) -> Axes:
    negative_at = p_negative_of(rule.calibration.negative_at_nano)
    positive_at = p_negative_of(rule.calibration.positive_at_nano)
    axes.axhline(negative_at, color="green", linestyle="--", label=f"negative at {negative_at:.2f}")
    axes.axhline(positive_at, color="red", linestyle=":", label=f"positive at {positive_at:.1g}")
    axes.set_ylim(-0.03, 1)
    return axes


def _svg(axes: Axes) -> str:
    axes.legend(frameon=False)
    text = io.StringIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return "<svg" + text.getvalue().partition("<svg")[2]
