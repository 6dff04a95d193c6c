"""The code that tools and metrics read: a folder, a git commit or a PyPI release.

A commit or a release is fetched once into the cache and never refreshed, so only origins that
cannot move are accepted. A git branch is refused: cached, it would go stale unnoticed, and
followed, it would change between a run and its rescoring.
"""

import hashlib
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock
from platformdirs import user_cache_path

from evalspec.errors import EvalspecError, describe

TIMEOUT_SECONDS = 600.0

_NOT_SOURCE = frozenset(
    {
        ".DS_Store",
        ".git",
        ".hypothesis",
        ".mypy_cache",
        ".nox",
        ".pytest_cache",
        ".ruff_cache",
        ".tox",
        ".venv",
        "__pycache__",
    }
)
_RELEASE = re.compile(r"([a-z0-9](?:[a-z0-9._-]*[a-z0-9])?)\s*==\s*(\d[a-z0-9.!+_-]*)", re.ASCII)
# pip reads a requirement with one of these endings as the name of a local file.
_ARCHIVE = re.compile(r"\.(whl|zip|tar|gz|tgz|bz2|tbz|xz|txz|lz|tlz|lzma)$")
_REV = re.compile(r"\w[\w./+@-]*")
_COMMIT = re.compile(r"[0-9a-fA-F]{7,64}")
_URL = re.compile(r"(https?|ssh|git|file)://[^-]|([\w.-]+@)?\w[\w.-]+:(?!:|//)")
# Set while a git hook runs, these would aim our commands at the user's own repository.
_REPOSITORY_VARIABLES = (
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
)


def fetch(origin: Mapping[str, str], base: Path) -> Path:
    """The absolute folder of a rendered `{path}`, `{git, rev}` or `{pypi}` origin."""
    for key, value in origin.items():
        if not isinstance(value, str) or not value.strip() or not value.isprintable():
            raise EvalspecError(f'A source\'s "{key}" must be one line of text, and not empty.')
    match sorted(origin):
        case ["path"]:
            return _existing_folder(base / os.path.expanduser(origin["path"]))  # noqa: PTH111
        case ["git", "rev"]:
            return _git_source(origin["git"].strip(), origin["rev"].strip(), base)
        case ["git"]:
            raise EvalspecError('A git source needs a "rev": a tag or a commit.')
        case ["pypi"]:
            return _pypi_source(origin["pypi"])
    raise EvalspecError(
        f"A source is {{path}}, {{git, rev}} or {{pypi}}, not {{{', '.join(origin)}}}."
    )


def tree_hash(folder: Path) -> str:
    """SHA-256 over relative names and contents. A link counts as the text of its target."""
    digest = hashlib.sha256()
    root = _existing_folder(folder)
    try:
        for name in sorted(path.relative_to(root).as_posix() for path in _files(root)):
            digest.update(os.fsencode(name) + b"\0" + _content_hash(root / name))
    except OSError as error:
        raise EvalspecError(f"Cannot read the source {folder}: {describe(error)}") from error
    return digest.hexdigest()


def cache_folder() -> Path:
    """Where evalspec keeps what it can fetch or build again."""
    chosen = os.environ.get("EVALSPEC_CACHE")
    return (Path(chosen).expanduser() if chosen else user_cache_path("evalspec")).resolve()


def _files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name in _NOT_SOURCE:
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir():
            yield from _files(path)


def _content_hash(path: Path) -> bytes:
    if path.is_symlink():
        return b"link" + hashlib.sha256(os.fsencode(path.readlink())).digest()
    with path.open("rb") as file:
        return b"file" + hashlib.file_digest(file, "sha256").digest()


def _existing_folder(path: Path) -> Path:
    if not path.is_dir():
        raise EvalspecError(f"The source {_redact(str(path))} is not a folder.")
    return path.resolve()


def _cached(name: str, label: str, build: Callable[[Path], Path]) -> Path:
    """The cache entry `name`. If missing, `build` makes it in the scratch folder it is given."""
    entry = cache_folder() / "sources" / name
    try:
        # Checked before locking as well, so that a full cache may be read-only.
        if not entry.is_dir():
            entry.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(entry.with_name(f".{name}.lock")):
                if not entry.is_dir():
                    _fill(entry, build)
    except (EvalspecError, OSError) as error:
        # Unchained, because the cause may quote credentials.
        raise EvalspecError(f"Cannot fetch {label}: {_redact(str(error))}") from None
    return entry


def _fill(entry: Path, build: Callable[[Path], Path]) -> None:
    # A fixed name lets the next holder of the lock clear what a killed process left.
    scratch = entry.with_name(f".{entry.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        build(scratch).rename(entry)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _git_source(location: str, rev: str, base: Path) -> Path:
    if not _REV.fullmatch(rev) or ".." in rev:
        raise EvalspecError(f'The git rev "{_redact(rev)}" is not a tag or a commit.')
    url = location if _URL.match(location) else _local_repository(location, base)
    public = _public_url(url)
    stem = re.sub(r"\W+", "-", public.rstrip("/").rpartition("/")[2].removesuffix(".git"))[:40]
    key = hashlib.sha256(f"{public}\0{rev}".encode()).hexdigest()[:16]
    return _cached(
        f"git-{stem}-{key}", f"{public} at {rev}", lambda scratch: _checkout(url, rev, scratch)
    )


def _local_repository(location: str, base: Path) -> str:
    if "://" in location or "::" in location:
        raise EvalspecError(
            f'The git source "{_redact(location)}" is not a folder or an https, http, ssh, git '
            "or file URL."
        )
    # Being absolute, the path cannot be taken for an option.
    return str((base / os.path.expanduser(location)).resolve())  # noqa: PTH111


def _public_url(url: str) -> str:
    return re.sub(r"(?<=://).*@", "", url)


def _checkout(url: str, rev: str, scratch: Path) -> Path:
    repository, tree = scratch / "repository", scratch / "tree"
    tree.mkdir()
    env = _git_environment()
    url = _move_credentials(url, env)

    def git(*arguments: str) -> str:
        return _run("git", ["git", f"--git-dir={repository}", *arguments], scratch, env)

    git("init", "--quiet", "--bare", "--template=")
    commit = _fetch_commit(git, url, rev)
    # The user's line-ending settings would give one commit a different hash on each machine.
    verbatim = ["-c", "core.autocrlf=false", "-c", "core.eol=lf"]
    git(*verbatim, f"--work-tree={tree}", "read-tree", "--reset", "-u", commit)
    return tree


def _fetch_commit(git: Callable[..., str], url: str, rev: str) -> str:
    """Bring `rev` into the repository, with as little history as the server allows."""
    refs = dict(line.split("\t")[::-1] for line in git("ls-remote", "--", url).splitlines())
    tag = f"refs/tags/{rev.removeprefix('refs/tags/')}"
    if tag in refs:
        git("fetch", "--quiet", "--no-tags", "--", url, f"{tag}:{tag}")
        return tag
    if tip := refs.get(f"refs/heads/{rev}") or refs.get(rev):
        raise EvalspecError(f'"{rev}" is a branch, which can move. Pin it with rev: {tip}')
    if _COMMIT.fullmatch(rev):
        try:
            git("fetch", "--quiet", "--depth=1", "--", url, rev)
        except EvalspecError:
            # No server takes an abbreviated commit, and some take only the tips of their refs.
            git("fetch", "--quiet", "--", url, "refs/heads/*:refs/all/*", "refs/tags/*:refs/old/*")
        with suppress(EvalspecError):
            return git("rev-parse", "--verify", f"{rev}^{{commit}}").strip()
    raise EvalspecError("the repository has no such tag or commit.")


def _git_environment() -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    return env | {
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ASKPASS": env.get("GIT_ASKPASS", ""),
        "GCM_INTERACTIVE": "never",
        "SSH_ASKPASS_REQUIRE": "never",
    }


def _move_credentials(url: str, env: dict[str, str]) -> str:
    """`url` without its login, which git then reads from `env`.

    In the URL it would show in the process list, and a credential helper would save it.
    """
    login = re.match(r"(https?://)(.*)@([^/]*)", url)
    if not login:
        return url
    user, _, password = login[2].partition(":")
    env.update(EVALSPEC_GIT_USER=unquote(user), EVALSPEC_GIT_PASSWORD=unquote(password))
    answer = (
        '!f() { printf "username=%s\\npassword=%s\\n" '
        '"$EVALSPEC_GIT_USER" "$EVALSPEC_GIT_PASSWORD"; }; f'
    )
    # The empty value drops the user's own helpers, even for a bare name, which may be a token.
    settings = [("credential.helper", ""), (f"credential.{login[1]}{login[3]}.helper", answer)]
    first = int(env.get("GIT_CONFIG_COUNT") or 0)
    for index, (key, value) in enumerate(settings, first):
        env[f"GIT_CONFIG_KEY_{index}"], env[f"GIT_CONFIG_VALUE_{index}"] = key, value
    env["GIT_CONFIG_COUNT"] = str(first + len(settings))
    return _public_url(url)


def _pypi_source(requirement: str) -> Path:
    release = _RELEASE.fullmatch(requirement.strip().lower())
    if not release or _ARCHIVE.search(release[2]):
        raise EvalspecError(
            f'The pypi source "{_redact(requirement)}" must name one release, as in click==8.1.8.'
        )
    name, version = re.sub(r"[-_.]+", "-", release[1]), release[2]
    return _cached(
        f"pypi-{name}-{version}",
        f"the source distribution of {name}=={version}",
        lambda scratch: _unpack(_download(name, version, scratch), scratch / "tree"),
    )


def _download(name: str, version: str, scratch: Path) -> Path:
    """pip runs the release's build backend to read its metadata, so this runs the source's code."""
    folder = scratch / "download"
    command = [*_pip(), "download", "--quiet", "--no-input", "--disable-pip-version-check"]
    # Naming the package, not :all:, lets its build backend come as a wheel.
    command += ["--no-deps", f"--no-binary={name}", f"--dest={folder}", f"{name}=={version}"]
    # The user's folder, because their pip configuration may hold relative paths.
    _run("pip", command, Path.cwd(), os.environ)
    archives = list(folder.glob("*"))
    if len(archives) != 1 or archives[0].suffix == ".whl":
        raise EvalspecError(f"pip gave {[path.name for path in archives]}, not one archive.")
    return archives[0]


def _pip() -> list[str]:
    """A command that runs pip. Environments made by uv have none of their own."""
    # -P keeps a pip.py in the working directory from being run instead.
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip"]
    # The copy that ships with Python runs straight from its wheel, with this interpreter.
    for wheel in Path(sysconfig.get_path("stdlib")).glob("ensurepip/_bundled/pip-*.whl"):
        return [sys.executable, str(wheel / "pip")]
    if program := shutil.which("pip") or shutil.which("pip3"):
        return [program]
    raise EvalspecError("pip is not installed. Add it to this environment or to PATH.")


def _unpack(archive: Path, folder: Path) -> Path:
    """The root of the unpacked distribution. Nothing is written outside `folder`."""
    folder.mkdir()
    try:
        if archive.suffix == ".zip":
            # zipfile drops ".." and leading slashes from names, and makes no links.
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
        elif not hasattr(tarfile, "data_filter"):
            raise EvalspecError("unpacking it safely needs Python 3.11.4 or later.")
        else:
            with tarfile.open(archive) as tar:
                tar.extractall(folder, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise EvalspecError(f"{archive.name} is damaged or unsafe: {error}") from error
    match list(folder.iterdir()):
        case [root] if root.is_dir() and not root.is_symlink():
            return root
    return folder


def _run(program: str, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> str:
    """The output of a command that has no terminal to prompt on and cannot outstay its time."""
    try:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
    except FileNotFoundError:
        raise EvalspecError(f"{program} is not installed.") from None
    with process:
        try:
            output, complaints = process.communicate(timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise EvalspecError(f"{program} took over {TIMEOUT_SECONDS:g} seconds.") from None
        finally:
            if process.returncode is None:
                _kill(process)
    if process.returncode:
        ending = "\n".join(complaints.strip().splitlines()[-12:])
        raise EvalspecError(f"{program} exited with {process.returncode}:\n{ending}")
    return output


def _kill(process: "subprocess.Popen[str]") -> None:
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def _redact(text: str) -> str:
    # ":/" as well as "://", since a URL given as a path has lost one slash.
    return re.sub(r"(:/{1,2})\S*@", r"\1", text)
