"""The page of one finding, with every trial that shows it."""

from evalspec.errors import EvalspecError
from evalspec.report.evidence import evidence
from evalspec.report.model import Report
from evalspec.report.scenario_data import add_scenarios
from evalspec.report.selection import Listing, Page, Selection
from evalspec.view.pages import about
from evalspec.view.visit import Shown, Visit


def finding(visit: Visit, wanted: str, number: str) -> Shown:
    shown = about(visit, wanted)
    report: Report = shown["report"]
    findings = {str(place): found for place, found in enumerate(report.findings, 1)}
    if not (scoring := report.scoring) or not (found := findings.get(number)):
        raise EvalspecError(f'run {report.run_id} has no finding "{number}"')
    metric = found.metric if found.metric in scoring.rules else scoring.compare.primary
    chosen = Selection(metric=metric, finding=int(number), page=visit.page)
    if found.trials:
        page = Listing(visit.db, report, chosen).evidence()
    else:  # a fault of the data can be found without any
        page = Page.of([{"scenario_id": key} for key in found.scenarios], visit.page)
    add_scenarios(visit.db, scoring, metric, page.rows)
    shown |= {"finding": found, "number": number, "metric": metric, "evidence": evidence}
    return "finding.html", shown | {"page": page}
