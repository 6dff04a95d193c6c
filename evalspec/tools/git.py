"""A source that is a tag or a commit of a git repository."""

import hashlib
import os
import re
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from evalspec.errors import EvalspecError
from evalspec.tools.fetching import cached, output_of, redact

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


def fetch_git(location: str, rev: str, base: Path) -> Path:
    if not _REV.fullmatch(rev) or ".." in rev:
        raise EvalspecError(f'The git rev "{redact(rev)}" is not a tag or a commit.')
    url = location if _URL.match(location) else _local_repository(location, base)
    public = _public_url(url)
    stem = re.sub(r"\W+", "-", public.rstrip("/").rpartition("/")[2].removesuffix(".git"))[:40]
    key = hashlib.sha256(f"{public}\0{rev}".encode()).hexdigest()[:16]
    return cached(
        f"git-{stem}-{key}", f"{public} at {rev}", lambda scratch: _checkout(url, rev, scratch)
    )


def checked_out(folder: Path) -> str | None:
    """The commit of the repository that holds this folder, if there is one and Git is installed."""
    with suppress(OSError, subprocess.SubprocessError):
        argv = ["git", "rev-parse", "--verify", "HEAD"]
        done = subprocess.run(argv, cwd=folder, capture_output=True, timeout=10, check=True)
        return done.stdout.decode().strip()
    return None


def _local_repository(location: str, base: Path) -> str:
    if "://" in location or "::" in location:
        raise EvalspecError(
            f'The git source "{redact(location)}" is not a folder or an https, http, ssh, git '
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
        return output_of("git", ["git", f"--git-dir={repository}", *arguments], scratch, env)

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
