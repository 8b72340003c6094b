"""One evaluation, as figures and as a page that needs nothing from a network."""

from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from tbscreen.core.sequential import SafeRule
from tbscreen_export.box_metrics import ScoredField
from tbscreen_export.cohorts import CountedSlide
from tbscreen_export.evaluation import charts
from tbscreen_export.evaluation.per_bacillus import BacillusAccuracy, bacillus_accuracy
from tbscreen_export.evaluation.per_slide import SlideAccuracy, rules_beside, slide_accuracy
from tbscreen_export.recalibration import describe


@dataclass(frozen=True, slots=True)
class Section:
    """The figures for one source of data. Real and simulated data are never pooled."""

    source: str
    per_slide: list[SlideAccuracy]
    per_bacillus: BacillusAccuracy | None
    charts: list[str]


def section(
    source: str,
    rule: SafeRule,
    *,
    slides: Sequence[CountedSlide] = (),
    draws: int = 1,
    marked_fields: Sequence[ScoredField] = (),
    negative_fields: Sequence[ScoredField] = (),
    min_score: float = 0,
) -> Section:
    rules, drawn, per_bacillus = rules_beside(rule), [], None
    if slides:
        # One draw of each subject is enough to show the spread.
        drawn.append(charts.fields_chart(rules, slides[::draws]))
    if marked_fields:
        per_bacillus = bacillus_accuracy(marked_fields, negative_fields, min_score)
        drawn.append(charts.precision_chart(marked_fields, min_score))
    return Section(source, slide_accuracy(rules, slides, draws), per_bacillus, drawn)


def report_page(title: str, rule: SafeRule, sections: Sequence[Section]) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["percent"] = lambda share: f"{100 * share:.1f}%"
    return templates.get_template("report.html").render(
        title=title,
        rule=rule,
        calibration=describe(rule.calibration),
        curves=[charts.bound_chart(rule), charts.all_zero_chart(rule)],
        sections=sections,
    )
