"""The four tools that only read. Each answers in a page of text that fits a small context."""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from evalspec.code.files import inside, missing_file, read_lines
from evalspec.code.index import Index, file_order, index_of, symbol_order
from evalspec.code.mentions import name_parts
from evalspec.code.symbols import Symbol

PAGE_CHARACTERS = 4000
LINE_CHARACTERS = 300
LARGEST_FILE = 20_000_000
SHOWN_DEFINITIONS = 12
SHOWN_REFERENCES = 25
SOURCE_LINES = 40


def map_repository(root: Path, path: str = ".") -> str:
    path, _, page = path.partition("#")
    target, index = inside(root, path), index_of(root)
    path = target.relative_to(root).as_posix()
    if path in index.parsed:
        lines = _outline(index, path)
    elif target.is_dir():
        lines = _listing(index, "" if target == root else f"{path}/")
    elif target.is_file():
        return f"{path} is not Python. read_file shows it."
    else:
        raise ValueError(missing_file(root, path))
    return _page(lines or ["Nothing is there."], page, "path", path)


def find_definition(root: Path, name: str) -> str:
    name, _, page = name.partition("#")
    index, parts = index_of(root), _parts(name)
    found, note = _definitions(index, parts), []
    if not found and len(parts) > 1 and (found := _definitions(index, parts[-1:])):
        note = [f"No definition is reached by {'.'.join(parts)}. These are named {parts[-1]}:"]
    if not found:
        return f"No definition of {parts[-1]}.{_similar(index, parts[-1])}"
    if len(found) == 1 and found[0].kind != "module":
        return "\n".join([*note, _heading(found[0]), *_body(index, found[0])])
    lines = [_heading(each) + _first_line(index, each) for each in found]
    return _page([*note, *lines], page, "name", name, SHOWN_DEFINITIONS)


def find_references(root: Path, name: str) -> str:
    name, _, page = name.partition("#")
    index, last = index_of(root), _parts(name)[-1]
    lines = []
    for file, parsed in index.parsed.items():
        if numbers := parsed.uses.get(last):
            text = read_lines(root / file)
            scopes = [each for each in parsed.symbols if each.kind in ("class", "function")]
            for number in sorted(numbers):
                around = [each.qualified for each in scopes if each.line <= number <= each.end]
                place = f" in {around[-1]}" if around else ""
                lines.append(f"{file}:{number}{place}: {_clip(text[number - 1].strip(), 100)}")
    if not lines:
        return f"No code uses {last}.{'' if last in index.named else _similar(index, last)}"
    heading = f"{len(lines)} lines use the name {last}, whatever it belongs to:"
    return f"{heading}\n{_page(lines, page, 'name', name, SHOWN_REFERENCES)}"


def read_file(
    root: Path, path: str, start_line: int | None = None, end_line: int | None = None
) -> str:
    target = inside(root, path)
    path = target.relative_to(root).as_posix()
    if target.is_dir():
        raise ValueError(f"{path} is a folder. map_repository lists it.")
    if not target.is_file():
        raise ValueError(missing_file(root, path))
    if target.stat().st_size > LARGEST_FILE:
        raise ValueError(f"{path} is too large to read.")
    lines = read_lines(target)
    if any("\0" in line for line in lines):
        raise ValueError(f"{path} is not text.")
    if not lines:
        return f"{path} is empty."
    start, end = max(start_line or 1, 1), min(end_line or len(lines), len(lines))
    if start > end:
        raise ValueError(f"That range is empty. {path} has lines 1 to {len(lines)}.")
    shown = _fitting(_numbered(lines, start, end))
    last = start + len(shown) - 1
    more = [f"For more, call again with start_line={last + 1}."] if last < end else []
    return "\n".join([f"{path}, lines {start}-{last} of {len(lines)}", *shown, *more])


def _listing(index: Index, prefix: str) -> list[str]:
    """A folder's files and subfolders. At the root, the project's own packages are opened too."""
    files = [file for file in index.files if file.startswith(prefix)]
    folders = {str(each) for each in index.packages if not file_order(f"{each}/")[0]}
    opened = {each for each in folders if each.rpartition("/")[0] in ("", "src") and not prefix}
    opened.add(prefix.rstrip("/"))
    counts: Counter[str] = Counter()
    for file in files:
        base = max((each for each in opened if not each or file.startswith(f"{each}/")), key=len)
        name, slash, _ = file[len(base) :].lstrip("/").partition("/")
        counts[f"{base}/{name}{slash}".lstrip("/")] += 1
    others = [entry for entry in counts if not entry.endswith("/") and entry not in index.parsed]
    return [
        *(f"{entry} ({count} files)" for entry, count in counts.items() if entry.endswith("/")),
        *(entry + _highlights(index, entry) for entry in counts if entry in index.parsed),
        *others,
    ]


def _highlights(index: Index, file: str) -> str:
    """The largest public definitions say most about a file."""
    public = [
        each
        for each in index.parsed[file].symbols
        if each.kind in ("class", "function") and each.is_in("module") and each.name[0] != "_"
    ]
    names = list(dict.fromkeys(s.name for s in sorted(public, key=lambda s: s.line - s.end)))
    more = f" +{len(names) - 3}" if len(names) > 3 else ""
    return f": {', '.join(names[:3])}{more}" if names else ""


def _outline(index: Index, file: str) -> list[str]:
    if not index.parsed[file].readable:
        return [f"{file} could not be parsed. read_file shows it."]
    lines = []
    for name, symbols in index.parsed[file].module.members.items():
        symbol = min(symbols, key=symbol_order)
        if symbol.kind != "import":
            bases = f"({', '.join(symbol.bases)})" if symbol.bases else ""
            lines.append(f"{_span(symbol)} {symbol.kind} {name}{bases}")
            lines += [f"  {line}" for line in _methods(symbol)]
    return lines or [f"{file} defines nothing of its own. read_file shows it."]


def _methods(symbol: Symbol) -> list[str]:
    members = [each for group in symbol.members.values() for each in group]
    methods = [each for each in members if each.kind == "function" and symbol.kind == "class"]
    return [f"{_span(each)} {each.name}" for each in sorted(methods, key=symbol_order)]


def _parts(name: str) -> tuple[str, ...]:
    bare = name.strip(" `@").rpartition(".py::")[2].removeprefix("def ").removeprefix("class ")
    parts = name_parts(bare[:LINE_CHARACTERS])
    if not all(part.isidentifier() for part in parts):
        raise ValueError("Give one Python name, such as parse, Parser or Parser.parse.")
    return parts


def _definitions(index: Index, parts: Sequence[str]) -> list[Symbol]:
    found = index.lookup(parts)
    if len(parts) == 1:
        found += index.named.get(parts[0], [])
    found = sorted(index.origins(found), key=symbol_order)
    found = [each for each in found if not each.is_minor] or found
    # An attribute is assigned in many places; the first stands for all.
    first: dict[object, Symbol] = {}
    for each in found:
        key = each if each.kind in ("class", "function") else (each.file, each.qualified)
        first.setdefault(key, each)
    return list(first.values())


def _similar(index: Index, name: str) -> str:
    known = [key for key, symbols in index.named.items() if not symbols[0].is_minor]
    containing = islice((key for key in known if name.lower() in key.lower()), 4)
    near = dict.fromkeys([*get_close_matches(name, known, n=3, cutoff=0.75), *containing])
    return f" Similar names: {', '.join(near)}." if near else ""


def _heading(symbol: Symbol) -> str:
    return f"{symbol.file}:{_span(symbol)} {symbol.kind} {symbol.qualified}"


def _first_line(index: Index, symbol: Symbol) -> str:
    if symbol.kind == "module":
        return ""
    return f": {_clip(read_lines(index.root / symbol.file)[symbol.line - 1].strip(), 100)}"


def _body(index: Index, symbol: Symbol) -> list[str]:
    lines = _numbered(read_lines(index.root / symbol.file), symbol.line, symbol.end)
    if len(lines) > SOURCE_LINES and (methods := _methods(symbol)):
        more = ["map_repository on the file lists the rest."] * (len(methods) > 2 * SOURCE_LINES)
        return [*_fitting(lines[:5]), "Methods, by line:", *methods[: 2 * SOURCE_LINES], *more]
    shown = _fitting(lines[:SOURCE_LINES])
    more = [f"For the rest, call read_file with start_line={symbol.line + len(shown)}."]
    return shown + more * (len(shown) < len(lines))


def _span(symbol: Symbol) -> str:
    return f"{symbol.line}-{symbol.end}" if symbol.end > symbol.line else str(symbol.line)


def _numbered(lines: Sequence[str], start: int, end: int) -> list[str]:
    numbers = range(start, min(end, start + PAGE_CHARACTERS) + 1)
    return [f"{n} {_clip(lines[n - 1], LINE_CHARACTERS)}".rstrip() for n in numbers]


def _clip(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


def _fitting(lines: Sequence[str]) -> list[str]:
    size = 0
    for count, line in enumerate(lines):
        size += len(line) + 1
        if size > PAGE_CHARACTERS and count:
            return list(lines[:count])
    return list(lines)


def _page(lines: Sequence[str], page: str, argument: str, value: str, most: int = 200) -> str:
    """Later pages are asked for with a suffix such as `#2`, so the tools need no more arguments."""
    number = int(page) if page.isdecimal() else 1
    start = 0
    for _ in range(min(number - 1, len(lines))):
        start += len(_fitting(lines[start : start + most]))
    shown = _fitting(lines[start : start + most])
    if not shown:
        raise ValueError(f"There is no page {number}.")
    if left := len(lines) - start - len(shown):
        shown.append(f'{left} more: call again with {argument}="{value}#{number + 1}".')
    return "\n".join(shown)
