"""The built-in metric that runs generated code."""

import ast
import asyncio
import os
import re
import secrets
import textwrap
import warnings
from importlib.resources import files
from itertools import filterfalse
from typing import Any

from evalspec.errors import EvalspecError
from evalspec.metrics.answers import listed_in
from evalspec.metrics.functions import FunctionScorer
from evalspec.metrics.scorer import Scored, ScorerContext
from evalspec.plugins import Score, metric
from evalspec.spec.declarations import Metric
from evalspec.spec.templates import Scope
from evalspec.tools.functions import call_function
from evalspec.trace import Trial
from evalspec.values import to_bytes, to_number

_FENCE = re.compile(
    r"(?<![`~])(`{3,}+|~{3,}+)[ \t]*+([\w+-]*+)[^\n`]{0,200}+\n(.*?)(?:^[ \t]*\1|\1[ \t]*$|\Z)",
    re.DOTALL | re.MULTILINE,
)
_REASONING = re.compile(r"\A\s*<(think(?:ing)?)>.*?</\1>|\A.*^</think>$", re.DOTALL | re.MULTILINE)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_NAMED = (*_FUNCTIONS, ast.ClassDef)
_KEPT_CHARS = 2000


def _needs_sandbox(_: object) -> str | None:
    from evalspec.environments.isolation.bubblewrap import check_bubblewrap

    try:
        check_bubblewrap()
    except EvalspecError as error:
        return f"cannot run: {error}"
    return None


@metric(range=(0, 1), slow=True, requires=_needs_sandbox)
def passes_tests(code: str, tests: str | list[str], timeout: float = 10) -> Score:
    """Whether Python code, out of its code fence, passes these tests in a sandbox."""
    from evalspec.environments.isolation.base import Limits
    from evalspec.environments.isolation.bubblewrap import Bubblewrap, check_bubblewrap

    if (seconds := to_number(timeout)) <= 0:
        raise ValueError("`timeout` must be more than 0 seconds")
    source, defined = _read_tests(tests)
    if not isinstance(code, str | None):
        raise ValueError("`code` must be text; name the field of the output that holds it")
    token = secrets.token_hex(16)
    given = {"code": extract_code(code or ""), "tests": source, "defined": defined, "token": token}
    harness = files("evalspec.environments.isolation").joinpath("harness.py").read_text("utf-8")
    check_bubblewrap()
    with Bubblewrap(Limits(timeout=seconds)) as sandbox:
        # A fixed seed, so that code which depends on a set's order scores the same each time.
        done = sandbox.run(["env", "PYTHONHASHSEED=0", "python", "-c", harness], to_bytes(given))
    if done.stdout == token:
        return Score(True)
    if done.stdout.startswith(token):
        missing = done.stdout.removeprefix(token)
        raise ValueError(f'`tests` imports "{missing}", which the system\'s Python does not have')
    reason = done.stderr.strip()[-_KEPT_CHARS:] if done.exit_code else ""
    return Score(False, {"reason": reason or "the code exited before the tests had ended"})


class SandboxScorer(FunctionScorer, frozen=True):
    """Runs tests beside the trials, and one for each core, so that none times out in a crowd."""

    @staticmethod
    def takes(metric: Metric) -> bool:
        return metric.use == passes_tests.__name__

    @property
    def waits(self) -> bool:
        """Unless a plugin has taken the name."""
        return self.function is not None and self.function.function is passes_tests

    async def assess(self, view: Scope, trial: Trial, context: ScorerContext) -> Scored:
        if not self.waits:
            return self.measure(view)
        async with context.shared.setdefault("cores", asyncio.Semaphore(os.cpu_count() or 1)):
            scored: Scored = await call_function(self.measure, {"view": view})
        return scored


def extract_code(reply: str) -> str:
    """The Python blocks that define something, since a reply often adds an example of use."""
    if _parse(reply):  # a fence may be within a docstring
        return reply
    reply, had_reasoning = _REASONING.subn("", reply)
    if had_reasoning and _parse(reply):
        return reply
    if not (blocks := _python_blocks(reply)):
        return textwrap.dedent(reply)
    if not (defining := [block for block in blocks if _definitions(block)]):
        return next(filter(_parse, blocks), blocks[0])
    before = blocks[: blocks.index(defining[-1])]
    preamble = [block for block in blocks if _is_preamble(block, constants=block in before)]
    return "\n".join([*preamble, defining[0], *filterfalse(_only_tests, defining[1:])])


def _python_blocks(reply: str) -> list[str]:
    fenced = _FENCE.findall(reply.replace("\r\n", "\n"))
    python = [text for _, tag, text in fenced if tag.lower().startswith("py") or not tag]
    return [textwrap.dedent(text) for text in python or [text for *_, text in fenced]]


def _parse(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _definitions(source: str) -> list[ast.stmt]:
    return [line for line in getattr(_parse(source), "body", ()) if isinstance(line, _NAMED)]


def _only_tests(source: str) -> bool:
    """A reply's own tests may import what the sandbox lacks, such as pytest."""
    return "assert" in source and all(map(_is_test, _definitions(source)))


def _is_preamble(source: str, constants: bool) -> bool:
    body = getattr(_parse(source), "body", ())
    return bool(body) and all(
        isinstance(line, ast.Import | ast.ImportFrom)
        or (constants and isinstance(line, ast.Assign) and _is_constant(line.value))
        for line in body
    )


def _is_constant(value: ast.expr) -> bool:
    return not any(isinstance(part, ast.Name) for part in ast.walk(value))


def _unfenced(tests: str) -> str:
    """Every block of them, since one left out would pass wrong code."""
    blocks = [] if _parse(tests) else _python_blocks(tests)
    return "\n".join(filter(_parse, blocks)) or extract_code(tests)


def _read_tests(tests: Any) -> tuple[str, list[str]]:
    """Their source, and the functions and classes to run. Tests that cannot fail are refused."""
    parts = [tests] if (listed := listed_in(tests)) is None else listed
    if not all(isinstance(part, str) for part in parts):
        raise ValueError("`tests` must be Python text, or a list of such texts")
    source = "\n".join(map(_unfenced, parts))
    if (tree := _parse(source)) is None:
        raise ValueError("`tests` is not valid Python")
    for line in tree.body:
        if isinstance(line, ast.Expr) and isinstance(line.value, ast.Compare):
            raise ValueError(f"line {line.lineno} of `tests` cannot fail; put `assert` before it")
    tested = [line for line in tree.body if isinstance(line, _NAMED) and _is_test(line)]
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    defined = []
    for line in tested:
        if isinstance(line, ast.ClassDef) or len(line.args.args) <= len(line.args.defaults):
            defined.append(line.name)
        elif line.name not in used:
            raise ValueError(f"{line.name} takes arguments, but there are no fixtures; call it")
    inert = (*_NAMED, ast.Import, ast.ImportFrom, ast.Pass)
    if not defined and all(isinstance(line, inert) or _is_data(line) for line in tree.body):
        raise ValueError("`tests` runs nothing. If it defines `check`, add a line that calls it")
    return source, defined


def _is_test(line: ast.stmt) -> bool:
    if isinstance(line, ast.ClassDef):
        return any(isinstance(it, _FUNCTIONS) and it.name.startswith("test") for it in line.body)
    return isinstance(line, _FUNCTIONS) and line.name.startswith("test")


def _is_data(line: ast.stmt) -> bool:
    """Whether it is a constant, a name, or an assignment that calls nothing."""
    calls = any(isinstance(part, ast.Call) for part in ast.walk(line))
    return isinstance(line, ast.Assign | ast.AnnAssign | ast.Expr) and not calls
