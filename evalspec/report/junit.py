"""The report as JUnit XML. A case fails exactly where the exit code says so."""

import re
from collections import Counter
from xml.etree import ElementTree

from evalspec.report import sentences
from evalspec.report.model import Report
from evalspec.report.text import render_text
from evalspec.values import printable


def _legal(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))


def render_junit(report: Report, strict: bool) -> str:
    unfinished = None if report.status == "complete" else "error"
    parts = (sentences.headlines, sentences.alerts, sentences.footer)
    told = " ".join(sentence for part in parts for sentence in part(report))
    cases = [("run", "complete", unfinished, told)]
    for gate in report.gates:
        outcome = None if gate.passed else "failure"
        cases.append(("gates", sentences.gate_name(gate), outcome, gate.reason))
    for found in report.warnings:
        name = " ".join(filter(None, [found.code, found.metric, found.agent]))
        cases.append(("audit", name, "failure" if strict else "skipped", found.message))
    outcomes = [outcome for _, _, outcome, _ in cases]
    totals = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    counts = {"tests": str(len(cases))} | {k: str(outcomes.count(v)) for k, v in totals.items()}
    # Jenkins' junit-10.xsd allows `skipped` on a suite, but not on the root.
    root = ElementTree.Element("testsuites", {k: v for k, v in counts.items() if k != "skipped"})
    suite = ElementTree.SubElement(root, "testsuite", counts, name=_legal(report.name))
    seen = Counter[str]()
    for group, name, outcome, message in cases:
        seen[name] += 1  # CI systems merge cases of one name
        title = name if seen[name] == 1 else f"{name} ({seen[name]})"
        names = {"classname": _legal(f"{report.name}.{group}"), "name": _legal(title)}
        case = ElementTree.SubElement(suite, "testcase", names)
        said = {"message": _legal(message)} if outcome else {}
        ElementTree.SubElement(case, outcome or "system-out", said).text = _legal(message)
    ElementTree.SubElement(suite, "system-out").text = _legal(render_text(report))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True)
