"""What a project says that its tests need, as arguments for `pip install`."""

import configparser
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TEST_NAMES = ("tests", "test", "testing")
DEVELOPMENT_NAMES = ("dev", "develop", "development")
FILE_PATTERNS = (
    "requirements/{}.txt",
    "requirements-{}.txt",
    "requirements_{}.txt",
    "{}-requirements.txt",
    "{}_requirements.txt",
    "{}/requirements.txt",
)
# Development lists mix these with what tests import. They are large, and tests do not use them.
TOOLING = re.compile(
    r"(ruff|black|mypy|pyright|twine|tox|pre-commit|mkdoc\w+|sphinx\w*|types)(-.*)?"
)


def install_arguments(root: Path) -> list[str]:
    """The project, pytest and the first list of test dependencies that the project declares."""
    project = _read_toml(root / "pyproject.toml")
    own = _name(project.get("project", {}).get("name", ""))
    declared = next(filter(None, _declarations(root, project)), [])
    # A project's own name stands for its extras here, not for its release on an index.
    extras = [line for line in declared if line.startswith(".[") or (own and _name(line) == own)]
    others = [line for line in declared if line not in extras]
    if _is_installable(root, project):
        names = ",".join(name for line in extras for name in re.findall(r"\[(.+?)\]", line))
        return ["-e", f".[{names}]" if names else ".", "pytest", *others]
    return list(dict.fromkeys([*_file(root / "requirements.txt"), "pytest", *others]))


def locked_versions(root: Path) -> list[str]:
    """Pins from a lock file: a release's tests often fail on libraries that came after it."""
    lock = _read_toml(root / "uv.lock") or _read_toml(root / "poetry.lock")
    packages = [
        package
        for package in lock.get("package", [])
        if "version" in package and "registry" in package.get("source", {"registry": ""})
    ]
    # Several versions of a package are for different platforms. The last is the newest.
    newest = {package["name"]: package["version"] for package in packages}
    times = Counter(package["name"] for package in packages)
    return [name + ("==" if times[name] == 1 else "<=") + newest[name] for name in newest]


def _declarations(root: Path, project: dict[str, Any]) -> Iterator[list[str]]:
    groups = project.get("dependency-groups", {})
    extras = {*project.get("project", {}).get("optional-dependencies", {}), *_legacy_extras(root)}
    for names in (TEST_NAMES, DEVELOPMENT_NAMES):
        listed = [line for name in names for line in _group(groups, name)]
        if not listed:
            paths = (root / pattern.format(name) for name in names for pattern in FILE_PATTERNS)
            listed = [f".[{name}]" for name in names if name in extras]
            listed += next(filter(None, map(_file, paths)), [])
        yield listed if names is TEST_NAMES else _without_tooling(listed)
    yield _without_tooling(_file(root / "requirements.txt"))


def _without_tooling(lines: list[str]) -> list[str]:
    return [line for line in lines if not TOOLING.fullmatch(_name(line))]


def _file(path: Path, depth: int = 0) -> list[str]:
    """Requirements without pip's options: the index is the user's choice, not the source's."""
    if not path.is_file() or depth > 5:
        return []
    lines = []
    for line in path.read_text("utf-8-sig", "replace").replace("\\\n", " ").splitlines():
        line = re.sub(r"^(-e|--editable)[ =]+|(^|\s)#.*|\s--hash.*", "", line.strip()).strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[ =]*(.+)", line):
            lines += _file(path.parent / included[1], depth + 1)
        elif line not in ("", ".") and not line.startswith("-"):
            lines.append(line)
    return lines


def _group(groups: dict[str, Any], name: str) -> Iterator[str]:
    rest = {key: value for key, value in groups.items() if key != name}
    for entry in groups.get(name, []):
        if isinstance(entry, str):
            yield entry
        else:
            yield from _group(rest, entry.get("include-group", ""))


def _legacy_extras(root: Path) -> list[str]:
    """Extras from setup.cfg, and from the metadata that a source distribution has for setup.py."""
    config = configparser.ConfigParser(interpolation=None, strict=False)
    config.read(root / "setup.cfg", encoding="utf-8")
    section = "options.extras_require"
    metadata = root / "PKG-INFO"
    text = metadata.read_text("utf-8", "replace") if metadata.is_file() else ""
    return [
        *(config.options(section) if config.has_section(section) else []),
        *re.findall(r"^Provides-Extra: (\S+)", text, re.MULTILINE),
    ]


def _is_installable(root: Path, project: dict[str, Any]) -> bool:
    return "project" in project or "build-system" in project or (root / "setup.py").is_file()


def _name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8")) if path.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path.name} is not valid TOML: {error}") from None
