"""A metric's `judge`, and the rubrics that ship with evalspec."""

from pathlib import Path

from msgspec.structs import replace

from evalspec.errors import Location, suggest
from evalspec.spec.data_file import data_file
from evalspec.spec.declarations import Judge
from evalspec.spec.documents import Node
from evalspec.spec.names import Names
from evalspec.spec.templates import Snippet, Template
from evalspec.values import listed

GRADED = frozenset(["output", "steps", "tool_calls", "messages", "baseline"])
"""What metrics see of an agent's work. A judge is shown it only inside fences."""

EMBEDDING_MODEL = "local/Xenova/all-MiniLM-L6-v2"
RUBRIC_FOLDER = Path(__file__).with_name("rubrics")
RUBRICS = {
    "correctness": ("expected",),
    "faithfulness": ("context",),
    "relevance": ("question",),
    "checklist": ("criteria",),
}
"""What each needs under `with`. All take `question` and `actual` too."""

_OF_ONE_TRIAL = GRADED | {"trial"}


def build_judge(names: Names, metric: Node) -> Judge:
    node = metric["judge"]
    arguments = names.optional(node["with"])
    parts = arguments.parts if arguments else {}
    work = GRADED | _state(names)
    graded = work | {n for n, part in parts.items() if Template(part, node.where).names & work}
    rubric = node.get("rubric")
    judge = Judge(
        prompt=_rubric(names, metric, graded) if rubric else names.prompt(node["prompt"], graded),
        model=names.model(node.get("model", "default"), node["model"]),
        params=names.params(node["params"]),
        samples=node.get("samples", 1),
        labels=data_file(node["labels"]) if "labels" in node else None,
        pairwise=node.get("pairwise"),
        rubric=rubric,
        arguments=arguments,
        graded=graded,
        attach=names.optional(node["attach"]),
    )
    if judge.pairwise:
        _check_pairwise(names, metric, judge)
    return judge


def _state(names: Names) -> set[str]:
    """In a spec with no environment, `state` may be a prompt's own word."""
    return {"state"} if names.merged.named["environments"] else set()


def rubric_text(name: str) -> str:
    return (RUBRIC_FOLDER / f"{name}.jinja").read_text("utf-8")


def _rubric(names: Names, metric: Node, graded: frozenset[str]) -> Template:
    node = metric["judge"]
    name, given = node.get("rubric"), node["with"]
    takes = dict.fromkeys([*RUBRICS[name], "question", "actual"])
    unknown = [(key, child) for key, child in given.items() if key not in takes]
    for key, child in unknown:
        names.complain(child, f'{given.name}: {name} takes no "{key}". {suggest(key, takes)}')
    missing = [key for key in RUBRICS[name] if key not in given]
    for key in () if unknown else missing:
        example = f'with: {{{key}: "{{{{ scenario.{key} }}}}"}}'
        names.complain(node["rubric"], f"{node.name}: {name} needs `{key}`, as in {example}")
    for _, child in given.items():
        if isinstance(child.value, str) and child.value.partition(".")[0] in {*GRADED, "scenario"}:
            names.complain(child, f'{child.name} is plain text; write "{{{{ {child.value} }}}}"')
    if metric.get("range", [0, 1]) != [0, 1]:
        names.complain(metric["range"], f"{metric.name}.range: a rubric scores from 0 to 1")
    if missing:
        return Template("", node.where)
    where = Location(f"{name}.jinja")
    return Template(Snippet(rubric_text(name), where, as_text=True, fenced=graded), node.where)


def _check_pairwise(names: Names, metric: Node, judge: Judge) -> None:
    node = metric["judge"]
    given = judge.arguments.parts if judge.arguments else {}
    of_one = _OF_ONE_TRIAL | _state(names)
    own = {n for n, part in given.items() if Template(part, node.where).names & of_one}
    if judge.attach and judge.attach.names & (of_one | own):
        names.complain(
            node["attach"], f"{node.name}: a pairwise judge attaches only the task's images"
        )
    if read := sorted(judge.prompt.names & (of_one | own)):
        names.complain(
            node["prompt"],
            f"{node.name}: the prompt reads {listed(read)}, but evalspec appends both outputs to a "
            "pairwise prompt. Give only the task and the criteria. To show something other than "
            "the output, name it in `with: {actual: …}`",
        )
    unfit = [node[key] for key in ("labels", "rubric") if key in node]
    unfit += [metric["examples"]] if "examples" in metric else []
    implied = {"range": [0, 1], "better": "higher"}
    unfit += [metric[key] for key, usual in implied.items() if metric.get(key, usual) != usual]
    for child in unfit:
        message = "a pairwise judge gives a win rate from 0 to 1, and takes no"
        names.complain(child, f"{metric.name}: {message} `{child.path[-1]}`")
    if metric.get("on_failure", "worst") not in ("worst", "skip"):
        message = "must be `worst`, so that a failed trial loses its matches, or `skip`"
        names.complain(metric["on_failure"], f"{metric.name}.on_failure {message}")


def embedding_model(names: Names, metric: Node) -> str | None:
    """The model of `similarity`. A plugin may have taken that name, so nothing is refused here."""
    if metric.get("use") != "similarity":
        return None
    node = metric["with"]["model"]
    name = str(EMBEDDING_MODEL if node.value is None else node.value)
    if name in names.models or "/" in name:
        model = names.models[name := names.model(name, node)]
        if model.model.startswith("local/") and not model.price:  # or the judges' cost is unknown
            names.models[name] = replace(model, price={"input": 0, "output": 0})
    return name
