"""Run one test of a source under pytest, in a throwaway copy, and say how it went."""

import json
import os
import re
import shutil
import sys
import tempfile
from difflib import get_close_matches
from pathlib import Path
from threading import Event

from evalspec.code.environment import BuildFailed, Environment, environment_for
from evalspec.code.files import inside, list_files, missing_file, read_lines, source_folder
from evalspec.code.outcomes import Case, Run, node_id, summarise
from evalspec.code.processes import run_limited

TEST_SECONDS = 60.0
MESSAGE_CHARACTERS = 400
VARYING = (
    (r"\n\s*\+ +(where|and) .*", ""),
    (r"0x[0-9a-fA-F]{6,}|(?<=\.\.\.)[0-9a-fx]{4,}(?=>)", "0x…"),
    (r"\bid='\d+'", "id='…'"),
    (r"\b(127\.0\.0\.1|localhost)(:|', )\d{4,5}", r"\1\2<port>"),
    (r"\b(pid[ =:]*)\d+", r"\1<pid>"),
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[.,]\d+|\b1\d{9}\.\d+", "<time>"),
    (r"\b\d+\.\d+ ?(s|ms|seconds)\b", "<duration>"),
    (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<uuid>"),
    (r"(?<=<tmp>/)tmp\w{8}", "…"),
)


def run_test(
    source: Path, test: str, *, seconds: float = TEST_SECONDS, stop: Event | None = None
) -> Run:
    """Run a pytest node id or file. This executes the source's code.

    `seconds` does not include building the environment. Setting `stop` kills the work and
    raises `Stopped`. A `test` that is an option or lies outside the source is a ValueError.
    """
    root, stop = source_folder(source), stop or Event()
    file, separator, rest = node_id(test).partition("::")
    if not file or file.startswith(("-", "@")) or re.search(r"\.py\s|[\n\0]", file):
        raise ValueError("Give one test, such as tests/test_x.py::test_name, and no options.")
    target = inside(root, file)
    file = target.relative_to(root).as_posix()
    test = file + separator + rest
    if target.suffix != ".py" or not target.is_file():
        return Run(test, "not_found", _no_such_file(root, file))
    try:
        environment = environment_for(root, stop)
    except BuildFailed as error:
        reason = _steady(str(error), {str(root): "."})
        message = f"The test did not run, as its environment could not be built: {reason}"
        return Run(test, "environment_failed", message)
    with tempfile.TemporaryDirectory(prefix="evalspec-", ignore_cleanup_errors=True) as scratch:
        return _run_in(Path(scratch).resolve(), environment, test, seconds, stop)


def _run_in(scratch: Path, environment: Environment, test: str, seconds: float, stop: Event) -> Run:
    tree, log, outcomes = scratch / "tree", scratch / "log", scratch / "outcomes"
    _furnish(scratch, environment)
    options = ["-p", "evalspec_recorder", f"--rootdir={tree}", f"--basetemp={scratch}/tmp/pytest"]
    code = run_limited(
        [environment.python, "-m", "pytest", *options, "--color=no", "--", f"./{test}"],
        folder=tree,
        variables=_variables(scratch, environment),
        log=log,
        seconds=seconds,
        stop=stop,
    )
    if code is None:
        return Run(test, "timed_out", f"Stopped at the limit of {seconds:g} seconds.")
    places = {
        f"{tree}/": "",
        f"{environment.tree}/": "",
        f"{scratch}/tmp": "<tmp>",
        str(scratch): "<tmp>",
        str(environment.folder): "<environment>",
        sys.base_prefix + "/lib": "<python>",
    }
    rows = [json.loads(line) for line in read_lines(outcomes)] if outcomes.exists() else []
    cases = [Case(name, got, _steady(why, places)) for name, got, why in rows if got != "finished"]
    # A test can end the interpreter with any code. The passes before it are not the whole story.
    finished = code in (0, 1) and len(cases) < len(rows)
    if cases and (finished or not any(case.outcome == "passed" for case in cases)):
        return summarise(test, cases)
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - 20_000))
        output = stream.read().decode("utf-8", "replace")
    if code == 5 or (code == 4 and "ERROR: not found" in output):
        return Run(test, "not_found", _no_such_test(tree, test))
    reasons = re.findall(r"^(?:E  |ERROR:|INTERNALERROR>|\w+Error:|.*: error:).*", output, re.M)
    reason = _steady(reasons[-1], places) if reasons else ""
    return Run(test, "error", f"pytest ended early, with code {code}. {reason}".strip())


def _furnish(scratch: Path, environment: Environment) -> None:
    shutil.copytree(environment.tree, scratch / "tree", symlinks=True)
    for name in ("home", "tmp", "plugin"):
        (scratch / name).mkdir()
    shutil.copy(Path(__file__).with_name("recorder.py"), scratch / "plugin/evalspec_recorder.py")
    # Ends pytest's search for settings before it reaches folders that belong to others.
    (scratch / "pytest.ini").write_text("[pytest]\n", "utf-8")


def _variables(scratch: Path, environment: Environment) -> dict[str, str]:
    """Built from nothing, so that none of the user's variables can reach a test."""
    src = scratch / "tree" / "src"
    imports = [src] if src.is_dir() and not (src / "__init__.py").exists() else []
    return {
        "PATH": os.pathsep.join([str(environment.python.parent), "/usr/local/bin", os.defpath]),
        "HOME": str(scratch / "home"),
        "TMPDIR": str(scratch / "tmp"),
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "PYTHONHASHSEED": "0",
        "PYTHONPATH": os.pathsep.join(map(str, [*imports, scratch / "tree", scratch / "plugin"])),
        "EVALSPEC_OUTCOMES": str(scratch / "outcomes"),
    }


def _steady(message: str, places: dict[str, str]) -> str:
    """Without what differs from run to run, which would stop model replies being reused."""
    for place, name in places.items():
        message = message.replace(place, name)
    for pattern, replacement in VARYING:
        message = re.sub(pattern, replacement, message)
    return message[:MESSAGE_CHARACTERS] + "…" * (len(message) > MESSAGE_CHARACTERS)


def _test_names(path: Path) -> list[str]:
    names, owner = [], ""
    pattern = r"^class (\w+)|^([ \t]*)(?:async )?def (test\w*)"
    for heading, indent, name in re.findall(pattern, path.read_text("utf-8", "replace"), re.M):
        owner = heading or owner
        if name:
            names.append(f"{owner}::{name}" if indent else name)
    return names


def _no_such_file(root: Path, file: str) -> str:
    if file.endswith(".py"):
        return missing_file(root, file)
    named = [
        f"{path}::{name}"
        for path in list_files(root)
        if path.endswith(".py") and "test" in path
        for name in _test_names(root / path)
        if name.rpartition("::")[2] == file
    ]
    hint = f"Did you mean {' or '.join(named[:3])}?" if named else "map_repository lists them."
    return f"Give a test file or an id such as tests/test_x.py::test_name. {hint}"


def _no_such_test(tree: Path, test: str) -> str:
    file, _, name = test.partition("::")
    near = get_close_matches(name[:200], _test_names(tree / file), n=3, cutoff=0.5)
    hint = f" Did you mean {' or '.join(f'{file}::{each}' for each in near)}?" if near else ""
    return f"pytest found no such test.{hint}"
