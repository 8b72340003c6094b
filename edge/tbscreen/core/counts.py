"""Tables of patches and detections, one row per field or per subject."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tbscreen.core.sequential import Evidence, SafeRule
from tbscreen.core.tables import Row, read_table

COUNT_COLUMNS = ("subject", "patches", "bacilli")
_SUMS = {"total", "totals", "grand total", "sum", "totaux", "somme", "totales", "suma"}


class Count(NamedTuple):
    subject: str
    patches: int
    hits: int


def count_in(row: Row) -> Count:
    count = Count(row.text("subject"), row.count("patches"), row.count("bacilli"))
    if count.subject.casefold().rstrip(":") in _SUMS:
        raise row.error("this row is a sum, and not a subject. Delete it.")
    if count.hits > count.patches:
        raise row.error("more bacilli than patches. Count at most one for each patch.")
    return count


def read_counts(path: Path) -> Iterator[Count]:
    return map(count_in, read_table(path, COUNT_COLUMNS))


def decide_subjects(rule: SafeRule, counts: Iterable[Count]) -> dict[str, Evidence]:
    """Each subject's evidence, reading its rows in order until the rule stops."""
    evidence: dict[str, Evidence] = {}
    decided = set()
    for subject, patches, hits in counts:
        if subject not in decided:
            evidence[subject] = rule.after_patches(evidence.get(subject, Evidence()), patches, hits)
            if rule.is_decided(evidence[subject]):
                decided.add(subject)
    return evidence
