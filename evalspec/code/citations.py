"""The citations in an answer, each checked against a source."""

import re
from pathlib import PurePosixPath
from typing import Any

from evalspec.code.files import read_lines
from evalspec.code.index import Index
from evalspec.code.mentions import Mention, mentions
from evalspec.code.names import FOREIGN, Verdict, best, check_members, check_name, refused


def check_citations(index: Index, text: str) -> list[dict[str, Any]]:
    """In order of appearance. Repeating a citation does not count it again."""
    verdicts: dict[str, Verdict] = {}
    for mention in dict.fromkeys(mentions(text)):
        if mention.text not in verdicts and (verdict := _check(index, mention)).found is not None:
            verdicts[mention.text] = verdict
    return [{"text": text, **verdict._asdict()} for text, verdict in verdicts.items()]


def _check(index: Index, mention: Mention) -> Verdict:
    if mention.is_folder:
        return _folder(index, mention)
    if mention.path:
        return _file(index, mention)
    head = mention.parts[0]
    if mention.setting == "block":
        # An example makes up its own names, so only those put under the source's own count.
        owners = (s for s in index.starting_points(head) if s.kind in ("class", "module"))
        if len(mention.parts) == 1 or not any(each.name == head for each in owners):
            return FOREIGN
    verdict = check_name(index, mention.parts)
    if verdict.found is False and mention.setting == "prose":
        return _forgive_prose(index, mention, verdict)
    return verdict


def _forgive_prose(index: Index, mention: Mention, verdict: Verdict) -> Verdict:
    run_on = re.fullmatch(r"[a-z]+\.[A-Z][a-z]*", mention.text)
    if run_on and mention.parts[0] not in index.modules:
        return FOREIGN
    if re.fullmatch(r"__[a-z]+__", mention.text):  # Markdown's bold.
        return FOREIGN
    if mention.text.lower() in index.modules.keys() | index.imported:  # "ItsDangerous"
        return FOREIGN if len(mention.parts) == 1 and "_" not in mention.text else verdict
    plural = check_name(index, [mention.text.removesuffix("s")])
    return plural if mention.text[0].isupper() and plural.found is not False else verdict


def _matching(index: Index, path: str, candidates: list[str]) -> list[str]:
    """A path may start at any folder, the source's own included."""
    path = str(PurePosixPath(path.removeprefix(f"{index.root}/"))).removeprefix(".../").lstrip("/")
    found = [each for each in candidates if f"/{index.root.name}/{each}".endswith(f"/{path}")]
    return sorted(found, key=lambda each: each != path)


def _file(index: Index, mention: Mention) -> Verdict:
    if files := _matching(index, mention.path, index.files):
        return best([_within(index, file, mention) for file in files])
    path = PurePosixPath(mention.path)
    if path.suffix not in (".py", ".pyi"):
        if path.is_absolute():  # A route, or a file of the system.
            return FOREIGN
        # `self.cfg` and `request.json` only look like files.
        if "/" not in mention.path:
            as_name = check_name(index, mention.path.split("."))
            if as_name.found is not False:
                return as_name
    if elsewhere := _matching(index, path.name, index.files):
        return refused(f"no such file; there is {elsewhere[0]}")
    return refused("no such file")


def _within(index: Index, file: str, mention: Mention) -> Verdict:
    if mention.lines and max(mention.lines) > (length := len(read_lines(index.root / file))):
        return refused(f"{file} has only {length} lines")
    if not mention.parts or file not in index.parsed:
        return Verdict(True, f"{file}:{mention.lines[0] if mention.lines else 1}", "file")
    parsed, (head, *rest) = index.parsed[file], mention.parts
    methods = [each for each in parsed.symbols if each.name == head and each.is_in("class")]
    return best(
        [check_members(index, parsed.module, mention.parts)]
        + [check_members(index, method, rest) for method in methods]
    )


def _folder(index: Index, mention: Mention) -> Verdict:
    """Slashes also join words ("and/or", `text/html`), so a folder needs more to go on."""
    folders = sorted({str(up) for file in index.files for up in PurePosixPath(file).parents[:-1]})
    first = mention.path.partition("/")[0]
    anchored = first == index.root.name or bool(_matching(index, first, folders))
    marked = mention.path.endswith("/") and (anchored or len(first) > 2)
    implied = anchored and (mention.setting == "code" or first == "src")
    if mention.setting == "block" or not (marked or implied):
        return FOREIGN
    if mention.path == f"{index.root.name}/":
        return Verdict(True, "./", "folder")
    if found := _matching(index, mention.path, folders):
        return Verdict(True, f"{found[0]}/", "folder")
    for path in (mention.path, f"{mention.path}.py"):
        if found := _matching(index, path, index.files):
            return Verdict(True, f"{found[0]}:1", "file")
    return refused("no such folder")
