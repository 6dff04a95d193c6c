"""A pytest plugin that writes each outcome as a line of JSON.

It is copied beside the tests and runs in their environment, so it cannot import evalspec.
"""

import json
import os
from pathlib import Path
from typing import Any

# Taken out of the environment, so that a pytest started by a test records nothing here.
DESTINATION = os.environ.pop("EVALSPEC_OUTCOMES", None)
_open = os.open  # Tests patch `open` and `Path`, and reports arrive before they undo it.


def _record(test: str, outcome: str, message: str = "") -> None:
    if DESTINATION:
        descriptor = _open(DESTINATION, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.write(descriptor, json.dumps([test, outcome, message[:5000]]).encode() + b"\n")
        os.close(descriptor)


def _reason(report: Any) -> str:
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[-1])
    if crash := getattr(report.longrepr, "reprcrash", None):
        return f"{Path(crash.path)}:{crash.lineno}: {crash.message}"
    lines = str(report.longrepr).strip().splitlines()
    return "\n".join([line[1:].strip() for line in lines if line.startswith("E ")] or lines[-1:])


def pytest_collectreport(report: Any) -> None:
    if not report.passed:
        _record(report.nodeid, "error" if report.failed else "skipped", _reason(report))


def pytest_sessionfinish() -> None:
    _record("", "finished")


def pytest_deselected(items: Any) -> None:
    for item in items:
        _record(item.nodeid, "skipped", "The project's pytest settings deselect it.")


def pytest_runtest_logreport(report: Any) -> None:
    if report.failed:
        _record(report.nodeid, "failed" if report.when == "call" else "error", _reason(report))
    elif report.skipped:
        expected = hasattr(report, "wasxfail")
        _record(report.nodeid, "skipped", "Expected to fail." if expected else _reason(report))
    elif report.when == "call":
        _record(report.nodeid, "passed")
