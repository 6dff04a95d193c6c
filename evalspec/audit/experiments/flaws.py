"""A way in which a real output is wrong and still gets credit."""

from dataclasses import dataclass

from evalspec.audit.experiment import Experiment
from evalspec.plugins import Correction


@dataclass(frozen=True)
class Flaw:
    seen: str
    advice: str
    partial: bool = False  # whether a second metric is the usual way to catch it


@dataclass(frozen=True)
class Wrong:
    flaw: Flaw
    correction: Correction
    shown: str = ""


def worthless(on: Experiment, flaw: Flaw, shown: str = "") -> Wrong:
    return Wrong(flaw, Correction(on.worst), shown)
