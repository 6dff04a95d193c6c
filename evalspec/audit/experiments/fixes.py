"""What to change in a metric that fails right answers. A filter is offered only if it works."""

from evalspec.audit.answers.forms import amount
from evalspec.audit.chance import mean
from evalspec.audit.experiment import Experiment
from evalspec.audit.graded import Graded
from evalspec.spec.templates import RenderError, Snippet
from evalspec.values import to_json, to_text

_TRIED = 10
_FILTERS = (
    " | trim",
    " | trim('. ')",
    " | lower",
    " | trim(' .,!*()[]$')",
    " | replace(',', '')",
    ".split('</think>') | last",
    ".strip().split('\\n') | first",
    ".strip().split('\\n') | last",
    " | regex_findall('(?s)```\\\\w*\\n(.*?)```') | last",
    " | from_json",
)
_NUMERIC = ("number format", "units", "the words around the answer", "markup", "punctuation")
_IN_WORDS = {
    "Unicode forms": "Normalise both sides with NFKC, in a plugin.",
    "date or time format": "Name the format in the prompt, or parse both sides in a plugin.",
    "order": "Pass both sides through `| sort`, or compare them with `use: set_f1`.",
    "rounding": "Allow for it with `use: numeric_match` and a `tolerance`.",
    "percentages": "Say in the prompt whether to give a percentage or a share.",
    "the code blocks after the first": "Take the block that holds the solution, not the last.",
    "the code blocks before the last": "Take the block that holds the solution, not the first.",
    "the names of columns": "Compare the rows' values alone, since a query may use any alias.",
    "type": "Pass both sides through `| string`.",
    "a prefix or suffix on ids": "Cut both sides down to the same kind of id.",
    "fields that the expected value leaves out": (
        "Fill in the defaults on both sides, or compare only the expected fields."
    ),
    "the words around the answer": "Extract the answer before comparing it.",
}


def fix_for(on: Experiment, way: str, missed: list[Graded]) -> str:
    metric, tried = on.reading.metric, missed[:_TRIED]
    if metric.imported:
        return (
            "Fix the extraction in the tool that scored them, or `--write-spec` and add a metric."
        )
    if way == "letter case" and metric.use in ("exact_match", "contains"):
        return "Fix: `ignore_case: true`, under `with`."
    if line := _filtered(on, tried):
        return f"Fix: `` {line} ``." if "`" in line else f"Fix: `{line}`."
    if all(trial.options for trial in tried) and metric.use != "choice_match":
        return "Fix: `use: choice_match`, on the whole output."
    numbers = all(amount(to_text(trial.expected)) for trial in tried)
    if numbers and way in _NUMERIC and metric.use != "numeric_match":
        return "Fix: `use: numeric_match`, on the whole output."
    if "without spaces" in way:
        return "Compare by character, as `use: token_f1` and `use: chrf` do."
    return _IN_WORDS.get(way, "Tidy both sides in the same way before comparing them.")


def _filtered(on: Experiment, tried: list[Graded]) -> str | None:
    """The metric's own line of YAML, with the filter that recovers most, if nearly all."""
    template, key = on.reading.metric.template, on.reading.arguments[0]
    snippet = template and (template.parts[key] if key else template.parts)
    slot = ".".join(on.reading.slots[0])
    if not isinstance(snippet, Snippet) or snippet.source.count(slot) != 1:
        return None
    marks = [mark for mark in "*$`_#" if any(mark in to_text(trial.raw) for trial in tried)]
    unmarked = "".join(f" | replace('{mark}', '')" for mark in marks)
    record = tried[0].raw if isinstance(tried[0].raw, dict) else {}
    fields = [f".{name}" for name in record if name.isidentifier()][:9]
    recovered = {}
    for added in filter(None, (*fields, *_FILTERS, unmarked, f"{unmarked} | replace('(', '')")):
        change = Snippet(f"{{{{ x{added} }}}}", snippet.where)
        recovered[added] = mean(_recovers(on, trial, change) for trial in tried)
    if recovered[added := max(recovered, key=recovered.__getitem__)] < 0.8:
        return None
    alone = snippet.source.strip("{} \n") == slot
    source = snippet.source.replace(slot, slot + added if alone else f"({slot}{added})")
    return f"{key or 'value'}: {to_json(source.strip())}"


def _recovers(on: Experiment, trial: Graded, change: Snippet) -> bool:
    try:
        return on.gain(trial.score, on.with_answer(trial, change.render({"x": trial.raw}))) > 0
    except RenderError:
        return False
