"""Reads a spec with all its files. What is wrong is collected, so it can be reported together."""

import math
import re
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from evalspec.errors import Location, Problem, SpecError, suggest
from evalspec.spec import declarations as d
from evalspec.spec.builders import build_agent, build_metric, build_source, build_tool
from evalspec.spec.data_file import data_file
from evalspec.spec.documents import Node
from evalspec.spec.environments import build_environment
from evalspec.spec.includes import Merged, merge
from evalspec.spec.models import override_problems
from evalspec.spec.names import Names, declared
from evalspec.spec.references import callees, check_nesting
from evalspec.spec.rows import read_data
from evalspec.spec.sampling import part_of
from evalspec.spec.scenarios import Scenarios, load_scenarios
from evalspec.spec.templates import Snippet
from evalspec.values import Row

MAX_CELLS = 1000


def load(path: Path, overrides: d.Overrides) -> tuple[d.Spec, list[Problem]]:
    """The spec, less the declarations that are broken, and its problems."""
    merged = merge(path)
    names = Names(merged, overrides)
    variables, cells = _variables(merged, overrides), _cells(merged)
    names.cells = [{"vars": variables, "matrix": cell.values} for cell in cells]
    named = merged.named
    agents = {name: build_agent(names, node) for name, node in named["agents"].items()}
    tools = {name: build_tool(names, node) for name, node in named["tools"].items()}
    tools |= {name: build_environment(names, node) for name, node in named["environments"].items()}
    metrics = {name: build_metric(names, node) for name, node in named["metrics"].items()}
    sources = {name: build_source(names, node) for name, node in named["sources"].items()}
    scenarios = _scenarios(names, overrides)
    data = _data(names)
    compare = _compare(names, agents, tools, scenarios)
    if overrides.stop_early is not None:
        compare = replace(compare, stop_early=overrides.stop_early)
    gates = tuple(_gate(names, node, compare) for node in merged.listed["gates"])
    _check_whole(names, path, overrides)
    _stop_unless_traceable(merged, agents, tools)
    spec = d.Spec(
        name=merged.one("name").value or path.stem,
        path=path,
        document=_document(names, variables),
        places={key: node.where for key, node in merged.headings.items()},
        vars=variables,
        data=data,
        cells=cells,
        models=_models(names, overrides.concurrency),
        schemas=names.schemas,
        agents=agents,
        tools=tools,
        folders=_folders(path, scenarios),
        sources=sources,
        scenarios=scenarios,
        metrics=metrics,
        compare=compare,
        repeats=overrides.repeats or merged.one("repeats").value or 1,
        plugins=tuple(
            d.Declared(**declared(n) | {"name": n.value}) for n in merged.listed["plugins"]
        ),
        limits=d.Limits(**merged.one("limits").value or {}),
        gates=gates,
        allow={code: node.value for code, node in named["allow"].items()},
    )
    return spec, merged.problems


def _check_whole(names: Names, path: Path, overrides: d.Overrides) -> None:
    merged = names.merged
    declares = {"agents": merged.named["agents"], "scenarios": "scenarios" in merged.single}
    for key, declared_some in declares.items():
        if not declared_some and not merged.damaged(key):
            merged.problems.append(Problem(Location(str(path), 1), f"the spec needs `{key}`"))
    if not merged.problems:
        used, default = names.used_models, names.default_model
        merged.problems += override_problems(overrides, names.models, used, default)


def _stop_unless_traceable(
    merged: Merged, agents: dict[str, d.Agent], tools: dict[str, d.Tool]
) -> None:
    """Checks of what templates read would not end on a cycle, and only echo a lost declaration."""
    try:
        check_nesting(agents, tools)
    except SpecError as error:
        raise SpecError(merged.problems + error.problems) from None
    if merged.damaged("vars", "data", "matrix", "sources", "plugins", "environments"):
        raise SpecError(merged.problems)


def only_agents(spec: d.Spec, chosen: tuple[str, ...]) -> d.Spec:
    """The spec with its comparison narrowed to these agents."""
    for name in chosen:
        if name not in spec.agents:
            hint = suggest(name, spec.agents)
            raise SpecError.at(Location("--agent"), f'there is no agent "{name}". {hint}')
    ordered = [name for name in spec.compare.agents if name in chosen]
    agents = tuple(dict.fromkeys([*ordered, *chosen]))
    baseline = spec.compare.baseline if spec.compare.baseline in agents else agents[0]
    return replace(spec, compare=replace(spec.compare, agents=agents, baseline=baseline))


def spellings(snippets: Iterable[Snippet], holder: str) -> set[str]:
    """The fields of `holder` that templates name."""
    pattern = re.compile(rf"""\b{holder}(?:\.(\w+)|\[["']([^"']+)["']\])""")
    texts = [text for s in snippets for text in (s.source, *(t for t, _ in s.includes.values()))]
    return {dotted or quoted for text in texts for dotted, quoted in pattern.findall(text)}


def _variables(merged: Merged, overrides: d.Overrides) -> dict[str, Any]:
    variables = {name: node.value for name, node in merged.named["vars"].items()}
    for name in overrides.vars.keys() - variables.keys():
        message = f'the spec has no var "{name}". {suggest(name, variables)}'
        if not merged.may_declare("vars", name):
            merged.problems.append(Problem(Location("--var"), message))
    return variables | overrides.vars


def _models(names: Names, concurrency: int | None) -> dict[str, d.Model]:
    return {
        name: replace(model, concurrency=concurrency or model.concurrency)
        for name, model in names.models.items()
    }


def _cells(merged: Merged) -> tuple[d.Cell, ...]:
    axes = {name: node.value for name, node in merged.named["matrix"].items()}
    if math.prod(map(len, axes.values())) > MAX_CELLS:
        merged.complain(merged.headings["matrix"], f"the matrix has over {MAX_CELLS:,} cells")
        axes = {name: values[:1] for name, values in axes.items()}
    return tuple(d.Cell(dict(zip(axes, row, strict=True))) for row in product(*axes.values()))


def _scenarios(names: Names, overrides: d.Overrides) -> Scenarios:
    node, compare = names.merged.one("scenarios"), names.merged.one("compare")
    if node.value is not None:
        grouping = {field.value for field in (*compare["slices"], *compare["cluster"])}
        with names.reporting(node):
            found = load_scenarios(node, spellings(names.snippets, "scenario") | grouping)
            slices = [field.value for field in compare["slices"]]
            return part_of(found, overrides.limit, overrides.sample, slices)
    return Scenarios()


def _folders(path: Path, scenarios: Scenarios) -> tuple[Path, ...]:
    files = [scenarios.source.path] if scenarios.source and not scenarios.source.url else []
    return tuple(file.parent.resolve() for file in (*files, path))


def _data(names: Names) -> dict[str, list[Row]]:
    data: dict[str, list[Row]] = {}
    nodes = names.merged.named["data"]
    fields = spellings(names.snippets, r"\w+") if nodes else set()  # a row goes by any name
    for name, node in nodes.items():
        data[name] = []  # which analysis asks nothing of, if the file cannot be read
        with names.reporting(node):
            data[name] = read_data(data_file(node), fields - {name})
    return data


def _compare(
    names: Names, agents: dict[str, d.Agent], tools: dict[str, d.Tool], scenarios: Scenarios
) -> d.Compare:
    node = names.merged.one("compare")
    called = {name for agent in agents.values() for name in callees(agent, tools)}
    chosen = [names.refer("agents", agent) for agent in node["agents"]]
    chosen = chosen or [name for name in agents if name not in called]
    baseline = names.refer("agents", node["baseline"]) if "baseline" in node else None
    if baseline and baseline not in chosen:
        chosen.insert(0, baseline)
    for field in (*node["slices"], *node["cluster"]):
        if scenarios.fields and field.value not in scenarios.fields:
            hint = suggest(field.value, scenarios.fields)
            names.complain(field, f'{field.name}: no scenario has "{field.value}". {hint}')
    guessed = "agents" not in node and names.merged.damaged("agents", "tools", "compare")
    if guessed or not all(name in agents for name in chosen):
        chosen, baseline = [], None  # already reported, and checks against the rest would mislead
    first_metric = next(iter(names.merged.named["metrics"]), None)
    return d.Compare(
        agents=tuple(chosen),
        baseline=baseline or next(iter(chosen), ""),
        primary=names.refer("metrics", node["primary"]) if "primary" in node else first_metric,
        slices=tuple(node.get("slices", ())),
        cluster=node.get("cluster"),
        interval=node.get("interval", "guarded"),
        stop_early=node.get("stop_early", False),
        seed=int(node.get("seed", 0)),
    )


def _gate(names: Names, node: Node, compare: d.Compare) -> d.Gate:
    names.refer("metrics", node["metric"])
    agent = node.get("agent")
    if agent and compare.agents and d.agent_of(agent) not in compare.agents:
        hint = suggest(agent, compare.agents)
        names.complain(node["agent"], f'{node.name}: "{agent}" is not compared. {hint}')
    for key in ("not_worse_by", "no_regression"):
        if key in node and (agent == compare.baseline or len(compare.agents) == 1):
            names.complain(node, f"{node.name}: `{key}` needs an agent besides the baseline")
    if node.get("min", -math.inf) > node.get("max", math.inf):
        names.complain(node, f"{node.name}: `min` is above `max`, so it can never pass")
    return d.Gate(**node.value)


def _document(names: Names, variables: dict[str, Any]) -> dict[str, Any]:
    merged = names.merged
    document: dict[str, Any] = {key: node.value for key, node in merged.single.items()}
    for section, nodes in merged.named.items():
        document[section] = {name: node.value for name, node in nodes.items()}
    document |= {key: [node.value for node in nodes] for key, nodes in merged.listed.items()}
    if isinstance(document.get("scenarios"), list):
        del document["scenarios"]  # they have a table of their own
    located = ("name", "where", "folder")
    document["models"] = {
        name: {k: v for k, v in asdict(model).items() if k not in located and v is not None}
        for name, model in names.models.items()
    }
    included = (item for snippet in names.snippets for item in snippet.includes.items())
    document["prompts"] = {key.rpartition("@")[0]: text for key, (text, _) in included}
    document["prompts"] |= {name: text for name, (text, _) in names.texts.items()}
    document["schemas"] = {name: output.schema for name, output in names.schemas.items()}
    document["vars"] = variables
    return {key: value for key, value in document.items() if value}
