"""Check the codebase tasks against the releases that they are about.

    python benchmarks/check_codebase_tasks.py [TASKS.jsonl] [--only PROJECT]

Every symbol, file and test that a task names must exist, and every test must give the stated
outcome. This downloads the releases and runs their code. It cannot tell whether the wording of a
fact is true: the facts are model-labelled.
"""

import argparse
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator

from evalspec.code.index import Index, index_of
from evalspec.code.testing import run_test
from evalspec.errors import EvalspecError
from evalspec.tools.sources import fetch

Task = dict[str, Any]

TASKS = Path(__file__).resolve().parents[1] / "specs/data/codebase_tasks.jsonl"
ROUTES = {
    "architecture": "architecture",
    "trace": "behaviour",
    "claim": "behaviour",
    "bug": "debugging",
}
VERDICT = re.compile(r"The claim is (true|false)\.")
TEXT = {"type": "string", "minLength": 1}
TEXTS = {"type": "array", "items": TEXT, "minItems": 1, "uniqueItems": True}


def exactly(**fields: object) -> dict[str, object]:
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


ROW = Draft202012Validator(
    exactly(
        id=TEXT,
        kind={"enum": list(ROUTES)},
        package=TEXT,
        question=TEXT,
        claim={"anyOf": [TEXT, {"type": "null"}]},
        route=TEXT,
        facts=TEXTS | {"minItems": 3, "maxItems": 5},
        symbols=TEXTS,
        files=TEXTS,
        tests={"type": "array", "items": exactly(id=TEXT, outcome={"enum": ["passed", "failed"]})},
    )
)


def read_tasks(path: Path) -> tuple[list[Task], list[str]]:
    """The well-formed rows, and what is wrong with the others."""
    tasks, problems = [], []
    for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
        try:
            row = json.loads(line)
        except json.JSONDecodeError as error:
            problems.append(f"line {number}: not JSON: {error.msg}")
            continue
        errors = [f"line {number}: {e.json_path}: {e.message}" for e in ROW.iter_errors(row)]
        problems += errors
        if not errors:
            tasks.append(row)
    return tasks, problems


def verdict(task: Task) -> str | None:
    stated = VERDICT.match(task["facts"][0])
    return stated[1] if stated else None


def design_problems(tasks: list[Task]) -> Iterator[str]:
    """An unbalanced set would reward an agent for guessing a route or a verdict."""
    for field in ("id", "question"):
        for value, times in Counter(task[field] for task in tasks).items():
            if times > 1:
                yield f"{times} tasks have the {field} {value!r}"
    for package in sorted({task["package"] for task in tasks}):
        if sorted(task["kind"] for task in tasks if task["package"] == package) != sorted(ROUTES):
            yield f"{package} does not have one task of each kind"
    verdicts = Counter(map(verdict, tasks))
    if verdicts["true"] != verdicts["false"]:
        yield f"{verdicts['true']} claims are true and {verdicts['false']} false"


def wording_problems(task: Task) -> Iterator[str]:
    kind, question = task["kind"], task["question"]
    if task["route"] != ROUTES[kind]:
        yield f"the route should be {ROUTES[kind]}"
    if re.search(r"architect|behaviou?r|debug", question, re.IGNORECASE):
        yield "the question names a route"
    if (kind == "claim") != (task["claim"] is not None):
        yield "claim tasks, and no others, have a claim"
    if (kind == "claim") != (verdict(task) is not None):
        yield 'claim tasks, and no others, begin their facts with "The claim is true." or false'
    if task["claim"] and task["claim"] in question:
        yield "the question repeats the claim"
    if kind in ("claim", "bug") and not task["tests"]:
        yield "no test is named"


def name_problems(task: Task, index: Index) -> Iterator[str]:
    for file in task["files"]:
        if file not in index.files:
            yield f"there is no file {file}"
    for name in task["symbols"]:
        homes = {symbol.file for symbol in index.lookup(name.split("."))}
        if not homes:
            yield f"there is no symbol {name}"
        elif homes.isdisjoint(task["files"]):
            yield f"{name} is in {min(homes)}, which the task does not list"


def outcome_problems(task: Task, source: Path) -> Iterator[str]:
    for test in task["tests"]:
        run = run_test(source, test["id"])
        if run.outcome != test["outcome"]:
            yield f"{test['id']} gave {run.outcome}, not {test['outcome']}. {run.message}".strip()


def task_problems(task: Task) -> Iterator[str]:
    yield from wording_problems(task)
    try:
        source = fetch({"pypi": task["package"]}, Path())
        yield from name_problems(task, index_of(source))
        yield from outcome_problems(task, source)
    except (EvalspecError, ValueError) as error:
        yield str(error)


def counts(tasks: list[Task]) -> str:
    kinds = Counter(task["kind"] for task in tasks)
    verdicts = Counter(map(verdict, tasks))
    named = (f"{sum(len(t[key]) for t in tasks)} {key}" for key in ("symbols", "files", "tests"))
    return (
        f"tasks: {len(tasks)} ({', '.join(f'{kinds[kind]} {kind}' for kind in ROUTES)})\n"
        f"projects: {len({task['package'] for task in tasks})}\n"
        f"claims: {verdicts['true']} true, {verdicts['false']} false\n"
        f"named: {', '.join(named)}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="?", type=Path, default=TASKS)
    parser.add_argument("--only", metavar="PROJECT", help="check against this release alone")
    options = parser.parse_args()
    if not options.tasks.is_file():
        parser.error(f"there is no file {options.tasks}")
    tasks, problems = read_tasks(options.tasks)
    problems += design_problems(tasks)
    chosen = [task for task in tasks if options.only in (None, task["package"].partition("==")[0])]
    if not chosen:
        problems.append("there are no tasks to check")
    for task in chosen:
        print(f"checking {task['id']}", file=sys.stderr)
        problems += [f"{task['id']}: {problem}" for problem in task_problems(task)]
    print(*problems, counts(chosen), f"problems: {len(problems)}", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
