"""Puts the figures that labels correct beside a judge's own."""

from dataclasses import replace

from evalspec.compare.calibration import Calibration
from evalspec.compare.comparisons import Comparison
from evalspec.compare.summaries import AgentResult


def corrected_agent(name: str, agent: AgentResult, found: dict[str, Calibration]) -> AgentResult:
    metrics = {
        metric: replace(summary, corrected=found[metric].mean(name)) if metric in found else summary
        for metric, summary in agent.metrics.items()
    }
    return replace(agent, metrics=metrics)


def corrected_comparison(given: Comparison, found: dict[str, Calibration]) -> Comparison:
    if given.metric not in found or given.verdict == "invalid":
        return given
    return replace(given, corrected=found[given.metric].difference(given.agent, given.baseline))
