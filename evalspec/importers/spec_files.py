"""The spec that describes an import, and the files that it reads."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import yaml

from evalspec.errors import EvalspecError, suggest
from evalspec.importers.collection import Collection
from evalspec.redaction import redact
from evalspec.trace import ToolCall, Trace
from evalspec.values import Row, to_bytes, to_text

_ANSWER = ("repeat", "status", "error", "output", "steps")
_MAPPED = (*_ANSWER, "messages", "tool_calls", "tokens", "cost_usd", "latency_s")
_ADVICE = """\
  # Add a metric, such as this one, and give this file to `evalspec rescore`:
  # short: {value: "{{ output | string | length < 200 }}"}
"""


@dataclass(frozen=True)
class SpecFiles:
    """`path` is the spec. Its data goes in a folder beside it."""

    path: Path

    @property
    def folder(self) -> Path:
        return self.path.with_suffix(".data")

    def refuse_to_overwrite(self) -> None:
        if self.path.suffix not in (".yaml", ".yml"):
            raise EvalspecError(f"--write-spec: {self.path} must end in .yaml")
        for path in (self.path, self.folder):
            if path.exists() or path.is_symlink():
                raise EvalspecError(f"--write-spec: {path} exists already; choose another name")

    def write(self, collection: Collection, settings: Row, with_trials: bool) -> None:
        """`settings` has the spec's `name`, and any `baseline`, `primary` and `plugins`."""
        files = {
            agent: re.sub(r"[^\w.-]+", "_", f"{number}-{agent}", flags=re.ASCII)[:80] + ".jsonl"
            for number, agent in enumerate(collection.agents, 1)
        }
        self.folder.mkdir(parents=True)
        expects = False
        with (self.folder / "scenarios.jsonl").open("xb") as file:
            for row in collection.scenario_rows():
                expects |= "expected" in row
                file.write(_line(row))
        if with_trials:
            traces = (t for trials in collection.trials("r", {}) for t in collection.traces(trials))
            self._write_trials(traces, files)
        document = _document(collection, settings, self.folder.name, files, expects)
        text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
        with self.path.open("x", encoding="utf-8") as spec:
            spec.write(text + ("" if "metrics" in document else "# metrics:\n") + _ADVICE)

    def _write_trials(self, traces: Iterable[Trace], names: dict[str, str]) -> None:
        with ExitStack() as stack:
            files = {a: stack.enter_context((self.folder / n).open("xb")) for a, n in names.items()}
            for trace in traces:
                files[trace.trial.agent].write(_line(_recorded(trace)))


class _Dumper(yaml.SafeDumper):
    """Quotes all text but plain words, since evalspec reads some scalars unlike YAML 1.1."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        is_word = re.fullmatch(r"[A-Za-z_][\w./-]*", data)
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if is_word else '"')

    def generate_anchor(self, node: yaml.Node) -> str:
        return "columns"  # only the agents' `map` is repeated

    def represent_flat(self, data: "_Flat") -> yaml.MappingNode:
        return self.represent_mapping("tag:yaml.org,2002:map", data, flow_style=True)


class _Flat(dict[str, object]):
    """A mapping to write on one line."""


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(_Flat, _Dumper.represent_flat)


def _line(row: Row) -> bytes:
    return to_bytes(redact(row)) + b"\n"


def _recorded(trace: Trace) -> Row:
    calls = (span.data for span in trace.tool_calls if isinstance(span.data, ToolCall))
    fields = ("tool", "arguments", "result", "is_error", "tool_call_id")
    seen = {
        "messages": [message.to_wire() for message in trace.history],
        "tool_calls": [{name: getattr(call, name) for name in fields} for call in calls],
    }
    return {
        "id": trace.trial.scenario_id,
        "repeat": trace.trial.repeat,
        "status": trace.status,
        "error": None if trace.status == "ok" else trace.reason,
        "output": trace.output,
        "steps": trace.steps,
        **{name: held if name in trace.observed else None for name, held in seen.items()},
        "tokens": trace.usage.tokens,
        "cost_usd": trace.usage.cost_usd,
        "latency_s": trace.latency_s,
    }


def _document(
    collection: Collection, settings: Row, folder: str, files: dict[str, str], expects: bool
) -> Row:
    mapped = {name: f"{{{{ reply.{name} }}}}" for name in _MAPPED}
    metrics = _metrics(collection)
    primary = _chosen("--primary", "metric", settings.get("primary"), list(metrics))
    able = metrics.get(primary or "", {}).get("agents", files)
    baseline = _chosen("--baseline", "agent", settings.get("baseline"), [*able, *files])
    slices = ["task"] if len(collection.tasks) > 1 else None
    compare = {"baseline": baseline, "primary": primary, "slices": slices}
    scenarios = _Flat(file=f"{folder}/scenarios.jsonl")
    if expects:
        scenarios["expected"] = "expected"
    agents: Row = {a: {"recorded": f"{folder}/{file}", "map": mapped} for a, file in files.items()}
    for name in collection.partial_agents():
        agents[name]["partial"] = True
    for setup, name in collection.names.items():
        if told := collection.differences.get(setup):
            agents[name] = {"description": redact(to_text(told)), **agents[name]}
    document = {
        "name": settings["name"],
        "plugins": settings.get("plugins"),
        "scenarios": scenarios,
        "agents": agents,
        "compare": _Flat((key, value) for key, value in compare.items() if value),
        "metrics": metrics,
    }
    return {key: value for key, value in document.items() if value}


def _chosen(flag: str, noun: str, given: str | None, known: list[str]) -> str | None:
    if given is None or given in known:
        return given or next(iter(known), None)
    if len(ending := {name for name in known if name.endswith((f"/{given}", f":{given}"))}) == 1:
        return ending.pop()
    raise EvalspecError(f'{flag}: these logs have no {noun} "{given}". {suggest(given, known)}')


def _metrics(collection: Collection) -> Row:
    """The first is the one that pairs the most scenarios, and otherwise the logs' own first."""
    agents: dict[str, dict[str, None]] = defaultdict(dict)
    pairs: Counter[str] = Counter()
    scenarios: Counter[str] = Counter()
    unbounded = set()
    for group in collection.scenarios.values():
        scored = [(n, h.agent, v) for h in group for n, v in h.values.items() if v is not None]
        for name, agent, _ in scored:
            agents[name][agent] = None
        unbounded |= {name for name, _, value in scored if not 0 <= value <= 1}
        having = Counter(name for name, _ in {(name, agent) for name, agent, _ in scored})
        pairs.update(name for name, number in having.items() if number > 1)
        scenarios.update(having.keys())
    lower = {figure.metric for figure in collection.figures if figure.better == "lower"}
    metrics: Row = {}
    for name in sorted(agents, key=lambda name: (-pairs[name], -scenarios[name])):
        metric = metrics[name] = _Flat(imported=name)
        if name not in unbounded:
            metric["range"] = [0, 1]
        if name in lower:
            metric["better"] = "lower"
        if len(agents[name]) < len(collection.agents):
            metric["agents"] = list(agents[name])
    return metrics
