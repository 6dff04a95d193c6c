"""The report as one HTML file, with as many of the traces that it cites as fit."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from jinja2 import Template
from markupsafe import Markup

from evalspec.errors import EvalspecError
from evalspec.report.html import Links, environment
from evalspec.report.model import Report
from evalspec.report.overview import overview
from evalspec.report.trace import read_trace
from evalspec.store.schema import Connection

MAX_TRACES = 100
EXAMPLES = 3
"""Of a finding's trials, those that are held before the other findings' and the rest of its own."""
_LINKS = 1000  # bytes allowed for the links to each trace


@dataclass(frozen=True)
class Anchors(Links):
    """Links to the traces that the file holds. It notes each trial that a page asks for."""

    held: Container[str] = ()
    cited: dict[str, None] = field(default_factory=dict)

    def trial(self, trial_id: str, node: str = "") -> str:
        self.cited[trial_id] = None
        return f"#trial-{trial_id}" if trial_id in self.held and not node else ""


def render_html(db: Connection, report: Report, megabytes: float) -> str:
    """Traces never take the file past so many megabytes."""
    templates, shown, asked = environment(), overview(db, report), Anchors()
    page = templates.get_template("report.html")
    shown |= {"megabytes": megabytes, "most": MAX_TRACES}
    room = megabytes * 1e6 - _LINKS - len(_ascii(page, shown, to=asked, cited=[], traces={}))
    spare = {trial for finding in report.findings for trial in finding.trials[EXAMPLES:]}
    spare -= {trial for finding in report.findings for trial in finding.trials[:EXAMPLES]}
    cited = sorted(asked.cited, key=spare.__contains__)
    one, traces = templates.get_template("saved_trace.html"), {}
    for trial_id in cited[:MAX_TRACES] if room > 0 else ():
        try:
            text = _ascii(one, {"trace": read_trace(db, trial_id), "agents": shown["agents"]})
        except EvalspecError:  # some text only looked like the id of a trial
            cited.remove(trial_id)
            continue
        if len(text) + _LINKS <= room:
            traces[trial_id] = Markup(text)
            room -= len(text) + _LINKS
    return _ascii(page, shown, to=Anchors(held=traces), cited=cited, traces=traces)


def _ascii(template: Template, shown: dict[str, Any], **more: Any) -> str:
    """As ASCII, it survives whatever encoding a shell gives to `> report.html`."""
    text = template.render({"to": Links()} | shown | more)
    return text.encode("ascii", "xmlcharrefreplace").decode()
