"""The formats that a report comes in."""

from evalspec.report.junit import render_junit
from evalspec.report.markdown import render_markdown
from evalspec.report.model import Report
from evalspec.report.rows import as_json
from evalspec.report.text import render_text
from evalspec.store.database import Store


def render(report: Report, kind: str, store: Store, strict: bool = False) -> str:
    if kind == "json":
        return as_json(report.to_dict())
    if kind == "html":
        from evalspec.report.html import render_html

        with store.reader() as db:
            return render_html(db, report)
    if kind == "junit":
        return render_junit(report, strict)
    return render_markdown(report) if kind == "markdown" else render_text(report)
