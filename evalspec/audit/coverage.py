"""Which metrics the audit could not experiment on, so that no warning is not taken for health."""

from collections.abc import Iterable

from evalspec.audit.spending import is_quality
from evalspec.compare.scoring import Scoring
from evalspec.plugins import Finding
from evalspec.values import listed

_WHY = {"judge": "judged: see `evalspec audit --judge`", "sql": "SQL", "imported": "imported"}


def not_examined(scoring: Scoring, findings: Iterable[Finding], judged: bool = False) -> str:
    """A sentence that names them, or nothing."""
    slow = [name for f in findings if f.code == "unexamined" for name in (f.metric, *f.also)]
    groups: dict[str, list[str]] = {}
    for rule in filter(is_quality, scoring.rules.values()):
        why = "slow" if rule.name in slow else _WHY.get(rule.kind)
        if rule.kind == "judge" and (judged or rule.definition["judge"].get("pairwise")):
            why = None
        if why:
            groups.setdefault(why, []).append(rule.name)
    named = [f"{listed(names)} ({why})" for why, names in groups.items()]
    return f"It could not experiment on {' or '.join(named)}." if named else ""
