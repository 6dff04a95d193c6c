"""What makes two runs the same experiment, and which run `--resume` may go on from."""

import re
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from evalspec.errors import EvalspecError
from evalspec.providers.catalogue import Pricing, model_id
from evalspec.providers.endpoint import identity_of
from evalspec.runner.keys import lasting
from evalspec.runner.prepare import Prepared
from evalspec.spec import declarations as d
from evalspec.spec.environments import environments_of
from evalspec.spec.references import models_of, reachable, tools_of
from evalspec.spec.variables import without_secrets
from evalspec.store.queries import changed_inputs, fetch
from evalspec.store.schema import Connection
from evalspec.trace import ModelCall, Trace, Usage
from evalspec.values import Row, count, digest

_OPERATIONAL = ("description", "concurrency")
_ANY_VAR = re.compile(r"\bvars\b(?!\.(?!(items|values|keys|get)\b))")
_ANY_DATA = re.compile(r"\bdata(\[|\.(items|values|keys|get)\b| *[|}%])")


def agents_hash(spec: d.Spec, address: Callable[[list[str]], list[str]] = lasting) -> str:
    """Of all that decides what the agents do; keys, concurrency and retries may change."""
    agents, document = reachable(spec, spec.compare.agents), spec.document
    declared = {a.name: _without(document["agents"][a.name], *_OPERATIONAL) for a in agents}
    snippets = [s for agent in agents for template in agent.prompts for s in template.snippets]
    texts = [[s.source, *(text for text, _ in s.includes.values())] for s in snippets]
    schemas = [agent.output.schema for agent in agents if agent.output]
    named = (name.partition(".")[0] for agent in agents for name in tools_of(agent))
    tools = [
        _without(document["tools"][n], "timeout") for n in named if n in document.get("tools", ())
    ]
    tools += [it.node.value for name in spec.compare.agents for it in environments_of(spec, name)]
    models = [
        [address(identity_of(model)), model.params, model.structured_output]
        for model in models_of(spec, spec.compare.agents)
    ]
    written = str([declared, texts, tools])
    variables = {k: v for k, v in spec.vars.items() if k in written or _ANY_VAR.search(written)}
    limits = [spec.limits.trial_seconds, spec.limits.trial_calls]
    parts = [declared, texts, schemas, tools, models, variables, document.get("matrix"), limits]
    read = {k: v for k, v in spec.data.items() if k in written or _ANY_DATA.search(written)}
    return digest(without_secrets(parts) + ([digest(read)] if read else []))


def agents_changed(run: Row, spec: d.Spec) -> bool:
    as_format_1 = agents_hash(spec, address=list)  # which took addresses as they were written
    return run["agents_hash"] not in (None, agents_hash(spec), as_format_1)  # imports have none


def refuse_other_tools(resumed: Row, tools_hash: str) -> None:
    """Descriptions come from docstrings and servers, so they can change while the spec does not."""
    if resumed.get("tools_hash") not in (None, tools_hash):
        raise EvalspecError(
            "an environment's files or a tool's description or arguments have changed since run "
            f"{resumed['run_id']}, so it cannot be resumed. Run without --resume: unchanged calls "
            "are reused"
        )


def _without(declaration: Row, *keys: str) -> Row:
    return {key: value for key, value in declaration.items() if key not in keys}


def latest_run(db: Connection, name: str) -> Row:
    runs = fetch(
        db,
        "from runs where name = $name and planned > 0 order by started_at desc limit 1",
        name=name,
    )
    if not runs:
        raise EvalspecError(f'there is no run of "{name}" here yet; `evalspec run` makes one')
    return runs[0]


def refuse_if_changed(db: Connection, run: Row, prepared: Prepared, sources: list[Row]) -> None:
    """A stored trial says nothing of a question, or of code, that it was not given."""
    run_id = run["run_id"]
    if run["status"] == "running":
        raise EvalspecError(f"run {run_id} is still running; wait for it, or stop it")
    if changed := changed_inputs(db, run_id, run["inputs"], prepared.spec.scenarios.rows):
        key, field = next(iter(changed.items()))
        raise EvalspecError(
            f"what the agents read has changed in {count(len(changed), 'scenario')} since run "
            f'{run_id}, such as "{field}" of "{key}". Run it again: unchanged calls are reused'
        )
    earlier = fetch(db, "from sources where run_id = $run", run=run_id)
    for now in sources:
        same_name = [row for row in earlier if row["name"] == now["name"]]
        same_origin = [row for row in same_name if row["origin"] == now["origin"]] or same_name
        if same_origin and now["hash"] not in [row["hash"] for row in same_origin]:
            raise EvalspecError(
                f'the files of source "{now["name"]}" have changed since run {run_id}. '
                "Restore them, or run the spec again"
            )


def run_to_resume(db: Connection, prepared: Prepared, sources: list[Row]) -> Row:
    run = latest_run(db, prepared.spec.name)
    refuse_if_changed(db, run, prepared, sources)
    if agents_changed(run, prepared.spec):
        raise EvalspecError(
            f"the agents have changed since run {run['run_id']}: in the spec or its `data`, "
            "through --model, --var or --agent, or through an environment variable that names a "
            "model or its address. So it cannot be resumed. Run without --resume: unchanged calls "
            "are reused"
        )
    return run


def at_new_prices(traces: Iterable[Trace], run: Row, spec: d.Spec) -> Iterator[Trace]:
    """The run's traces, with their calls priced anew where a model's `price` has changed."""
    declared = run["spec"].get("models", {})
    then = {name: model.get("price") for name, model in declared.items() if type(model) is dict}
    changed = {a: _repriced(models_of(spec, [a]), then) for a in spec.compare.agents}
    for trace in traces:
        if models := changed[trace.trial.agent]:
            for span in trace.spans:
                call, used = span.data, span.usage
                if isinstance(call, ModelCall) and used and (pricing := models.get(call.model)):
                    tokens = used.input_tokens, used.output_tokens, used.cached_tokens
                    cost = pricing.cost_of(*tokens, call.list_cost_usd)
                    span.usage = replace(used, cost_usd=cost)
            own = [span.usage for span in trace.spans if span.usage and span.purpose == "agent"]
            trace = replace(trace, usage=Usage.total(own))
        yield trace


def _repriced(models: list[d.Model], then: Row) -> dict[str, Pricing]:
    """By id, which is all that a call records. An id with two prices is left as it was."""
    return {
        model_id(model): Pricing(model)
        for model in models
        if model.price != then.get(model.name)
        and all(other.price == model.price for other in models if other.model == model.model)
    }
