"""The formats that a report comes in. All but text are imported when asked for."""

from evalspec.report.model import Report
from evalspec.report.screen import render_screen
from evalspec.report.text import render_text
from evalspec.store.database import Store


def render(
    report: Report, kind: str, store: Store, html_mb: float, strict: bool = False, full: bool = True
) -> str:
    """Without `full`, text is one screen."""
    if kind == "json":
        from evalspec.report.rows import as_json

        return as_json(report.to_dict())
    if kind == "html":
        from evalspec.report.saved import render_html

        with store.reader() as db:
            return render_html(db, report, html_mb)
    if kind == "junit":
        from evalspec.report.junit import render_junit

        return render_junit(report, strict)
    if kind == "markdown":
        from evalspec.report.markdown import render_markdown

        return render_markdown(report)
    return render_text(report) if full else render_screen(report)
