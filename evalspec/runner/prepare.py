"""Everything that can be checked before money is spent, reported together."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from evalspec.agents.base import agents_of
from evalspec.analysis.flow import Flow, trace_flow
from evalspec.audit.auditor import checks_of, examine, unknown_codes
from evalspec.audit.causes import conclude
from evalspec.audit.evidence import Before
from evalspec.audit.probes import Probes
from evalspec.compare.stopping import stopping_problems
from evalspec.environments.trials import with_environments
from evalspec.errors import EvalspecError, Problem, SpecError
from evalspec.metrics.building import build_scorers
from evalspec.metrics.registry import load_registry
from evalspec.metrics.scorer import Scorer
from evalspec.plugins import Check, Finding, Registry
from evalspec.redaction import keep_environment_secrets
from evalspec.runner.readiness import check_tools, missing_variables, model_problems
from evalspec.spec import declarations as d
from evalspec.spec.attachments import check_attachments
from evalspec.spec.loader import load, only_agents
from evalspec.spec.references import reachable
from evalspec.store.database import Store
from evalspec.tools.folders import Folders
from evalspec.tools.toolbox import Toolbox

Purpose = Literal["check", "run", "rescore"]


class EarlyAudit(NamedTuple):
    """What the audit finds before any trial."""

    findings: list[Finding]
    not_probed: list[str]  # the metrics that could not be tried on made-up outputs


class Prepared(Struct, frozen=True, dict=True):
    spec: d.Spec
    flow: Flow
    scorers: dict[str, Scorer]
    plugins: Registry
    folders: Folders

    @cached_property
    def checks(self) -> list[Check]:
        return checks_of(self.plugins)

    @property
    def expected_fields(self) -> list[str]:
        graded = (metric.read - self.flow.inputs for metric in self.flow.metrics.values())
        passed = (metric.expected for metric in self.flow.metrics.values())
        return sorted(self.spec.scenarios.expected.union(*graded, *passed))

    async def audit(self) -> EarlyAudit:
        evidence = Before(self.spec, self.flow, self.scorers, Probes(self.spec, self.folders))
        findings = conclude(self.spec, await examine(self.checks, evidence), self.checks)
        return EarlyAudit(findings, [name for name in self.scorers if name not in evidence.probed])


def prepare(path: Path, overrides: d.Overrides, store: Store, purpose: Purpose) -> Prepared:
    """Only a run needs keys, and rescoring needs no agent."""
    keep_environment_secrets()
    spec, problems = load(path, overrides)
    sound = not problems
    flow = trace_flow(spec)
    registry, broken_plugins = load_registry(spec.plugins)
    folders = Folders(spec)
    scorers, broken_metrics = build_scorers(spec, flow, registry, folders)
    if overrides.agents and sound:
        spec = only_agents(spec, overrides.agents)
        flow = flow.narrowed(spec)
    problems += flow.problems + broken_plugins + broken_metrics + unknown_codes(spec, registry)
    if sound:
        problems += stopping_problems(spec, {name: each.rule for name, each in scorers.items()})
    agents = dict(agents_of(spec))
    for used in reachable(spec, spec.compare.agents) if purpose != "rescore" else ():
        with _collecting(problems, agent := agents[used.name]):
            agent.check(spec)
            check_tools(spec, agent)
            agents[agent.name] = agent.loaded(spec, store, purpose == "run") if sound else agent
    spec = replace(spec, agents=dict(agents))
    if sound and purpose != "rescore" and not flow.problems:
        spec, broken_environments = with_environments(spec, purpose == "run")
        problems += broken_environments or Toolbox(spec).environment_misuses()
    if sound and purpose != "rescore":
        problems += model_problems(spec, scorers)
    for metric in spec.metrics.values() if sound and not flow.problems else ():
        with _collecting(problems, metric):
            check_attachments(spec, metric.judge.attach if metric.judge else None, metric.folder)
    if sound and purpose == "run":
        problems += missing_variables(spec, scorers)
    if problems:
        raise SpecError([*problems, *_logs_among_files(spec, problems)])
    return Prepared(spec, flow, scorers, registry, folders)


def _logs_among_files(spec: d.Spec, problems: list[Problem]) -> Iterator[Problem]:
    """Another tool's log is seldom a file of rows, and has a command of its own."""
    from evalspec.importers.folders import kind_of

    recorded = (agent.get("recorded") for agent in spec.document.get("agents", {}).values())
    for given in (spec.document.get("scenarios"), *recorded):
        if not isinstance(name := given.get("file") if isinstance(given, dict) else given, str):
            continue
        path = spec.path.parent / name
        bearing = [p for p in problems if path.name in str(p) or "reads scenario." in p.message]
        if bearing and (kind := kind_of(path)):
            advice = f"For its verdict and audit, run `evalspec import {shlex.quote(str(path))}`"
            yield Problem(max(bearing).where, f"{name} is a log of {kind}. {advice}")


@contextmanager
def _collecting(problems: list[Problem], agent: d.Declared) -> Iterator[None]:
    try:
        yield
    except SpecError as error:
        problems += error.named_at(agent.where).problems
    except EvalspecError as error:
        problems.append(Problem(agent.where, f"agents.{agent.name}: {error}"))
