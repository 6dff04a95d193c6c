"""The audit's findings in a few words. `evalspec audit` has the rest."""

import re
from collections.abc import Iterable

from evalspec.audit.coverage import not_examined
from evalspec.plugins import Finding
from evalspec.report.model import Report
from evalspec.stats.groups import grouped

ALIKE_SHOWN = 3
_SENTENCE_END = re.compile(r"(?<=[^.]\.) (?=[A-Z`])")


def gist(finding: Finding) -> str:
    """What was seen, without the cause and the fix."""
    seen, *rest = _SENTENCE_END.split(finding.message)
    if finding.code == "underpowered":
        seen = finding.message
    if effect := finding.effect:
        own = (sentence.partition("; ")[0] for sentence in rest if str(effect) in sentence)
        seen += f" {next(own, f'Corrected, {effect}').rstrip('.')}."
    return seen + (f" Allowed: {finding.allowed}" if finding.allowed else "")


def beyond_gist(finding: Finding) -> str:
    said = gist(finding)
    return " ".join(each for each in _SENTENCE_END.split(finding.message) if each not in said)


def by_code(findings: Iterable[Finding], alike: int = ALIKE_SHOWN) -> dict[str, str]:
    """A paragraph for each severity and code, which names at most `alike` findings."""
    groups = grouped((f"{finding.severity} {finding.code}", gist(finding)) for finding in findings)
    return {
        title: " ".join(said[:alike]) + f" And {len(said) - alike} more." * (len(said) > alike)
        for title, said in groups.items()
    }


def all_clear(report: Report) -> str:
    """What stands in place of the warnings when there is none."""
    if report.scoring is None:
        return ""
    return f"The audit has no warnings. {not_examined(report.scoring, report.findings)}".strip()
