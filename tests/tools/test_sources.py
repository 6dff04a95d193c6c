import base64
import io
import os
import subprocess
import sys
import tarfile
import threading
import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from evalspec.errors import EvalspecError
from evalspec.tools import fetching, pypi
from evalspec.tools.sources import fetch, tree_hash

# An in-tree backend with no requirements lets pip read the metadata with no index.
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import os, pathlib

def prepare_metadata_for_build_wheel(folder, config_settings=None):
    with open(os.environ["BUILD_LOG"], "a") as log:
        log.write("built\\n")
    info = pathlib.Path(folder, "tiny_lib-1.0.dist-info")
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\\nName: tiny-lib\\nVersion: 1.0\\n")
    return info.name
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    (tmp_path / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    (tmp_path / "links").mkdir()
    for name, value in {
        "EVALSPEC_CACHE": tmp_path / "cache",
        "GIT_CONFIG_GLOBAL": tmp_path / "gitconfig",
        "GIT_CONFIG_NOSYSTEM": 1,
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": tmp_path / "links",
        "BUILD_LOG": tmp_path / "builds",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, str(value))
    return tmp_path / "cache"


def git(folder, *arguments):
    return subprocess.check_output(["git", "-C", folder, *arguments], text=True).strip()


@pytest.fixture
def repository(tmp_path):
    """Three commits on main, which write 1, 2 and 3 to a file. The first is tagged v1."""
    folder = tmp_path / "project"
    folder.mkdir()
    git(folder, "init", "-q", "-b", "main")
    for number in (1, 2, 3):
        (folder / "n.txt").write_text(f"{number}\n")
        git(folder, "add", "n.txt")
        git(folder, "commit", "-qm", str(number))
    git(folder, "tag", "-am", "first", "v1", "main~2")
    return folder


class PrivateFiles(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/slow"):
            self.rfile.read(1)  # Returns once the client is gone.
        elif self.headers["Authorization"] in self.server.logins:
            super().do_GET()
        else:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def host(repository):
    git(repository, "update-server-info")
    handler = partial(PrivateFiles, directory=repository)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        logins = (b"ann:s3cret@1", b"s3cret:")
        server.logins = [f"Basic {base64.b64encode(login).decode()}" for login in logins]
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def write_tar(path, files, links=()):
    with tarfile.open(path, "w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
        for name, target in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            tar.addfile(member)
    return path


def entries(cache):
    return [path for path in cache.glob("sources/*") if path.suffix != ".lock"]


def test_a_path_is_relative_to_the_base(tmp_path, repository):
    assert fetch({"path": "../project"}, tmp_path / "links") == repository.resolve()


@pytest.mark.parametrize(
    ("origin", "message"),
    [
        ({}, "A source is"),
        ({"path": ".", "pypi": "a==1"}, "A source is"),
        ({"path": "missing"}, "not a folder"),
        ({"path": "gitconfig"}, "not a folder"),
        ({"path": ""}, "not empty"),
        ({"path": "a\0b"}, "one line"),
        ({"git": ".", "rev": 1.1}, "text"),
        ({"git": "."}, 'needs a "rev"'),
        ({"git": ".", "rev": "--upload-pack=x"}, "not a tag or a commit"),
        ({"git": ".", "rev": "v1:refs/heads/x"}, "not a tag or a commit"),
        ({"git": "ext::true", "rev": "v1"}, "not a folder or"),
        ({"git": "ssh://-oBatchMode=yes/x", "rev": "v1"}, "not a folder or"),
        *(
            ({"pypi": text}, "must name one release")
            for text in ("a", "a>=1", "a==1.*", "a[b]==1", "a==1 --pre", "-r==1", "a==1.zip")
        ),
    ],
)
def test_a_bad_origin_is_refused_before_anything_is_fetched(origin, message, tmp_path, cache):
    with pytest.raises(EvalspecError, match=message):
        fetch(origin, tmp_path)
    assert not cache.exists()


def test_a_tag_gives_its_files_and_is_not_fetched_again(tmp_path, repository):
    folder = fetch({"git": "project", "rev": "v1"}, tmp_path)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"n.txt": "1\n"}
    repository.rename(tmp_path / "gone")
    assert fetch({"git": "project", "rev": "v1"}, tmp_path) == folder


@pytest.mark.parametrize("length", [8, 40])
def test_a_commit_need_not_be_a_tip_or_written_in_full(length, tmp_path, repository):
    commit = git(repository, "rev-parse", "main~1")[:length]
    folder = fetch({"git": repository.as_uri(), "rev": commit}, tmp_path)
    assert (folder / "n.txt").read_text() == "2\n"


@pytest.mark.parametrize("rev", ["main", "HEAD", "refs/heads/main"])
def test_a_branch_is_refused_with_the_commit_to_pin(rev, tmp_path, repository):
    with pytest.raises(EvalspecError, match=f"can move.*{git(repository, 'rev-parse', 'main')}"):
        fetch({"git": "project", "rev": rev}, tmp_path)


@pytest.mark.parametrize("rev", ["v2", "0123456789"])
def test_an_unknown_rev_leaves_nothing_in_the_cache(rev, tmp_path, repository, cache):
    with pytest.raises(EvalspecError, match="no such tag or commit"):
        fetch({"git": "project", "rev": rev}, tmp_path)
    assert entries(cache) == []


def test_a_location_like_an_option_is_only_a_folder_name(tmp_path, repository):
    repository.rename(tmp_path / "--quiet")
    assert (fetch({"git": "--quiet", "rev": "v1"}, tmp_path) / "n.txt").exists()


def test_the_users_git_state_is_neither_used_nor_changed(tmp_path, repository, monkeypatch):
    git(repository, "config", "--global", "core.autocrlf", "true")
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "index"))
    folder = fetch({"git": "project", "rev": "v1"}, tmp_path)
    assert (folder / "n.txt").read_bytes() == b"1\n"
    assert not (tmp_path / "index").exists()


@pytest.mark.parametrize("login", ["ann:s3cret%401", "s3cret"])
def test_credentials_are_used_and_reach_no_file(login, tmp_path, host):
    git(tmp_path, "config", "--global", "credential.helper", f"store --file={tmp_path}/saved")
    folder = fetch({"git": f"http://{login}@{host}/.git", "rev": "v1"}, tmp_path)
    assert (folder / "n.txt").read_text() == "1\n"
    for path in tmp_path.rglob("*"):
        assert "s3cret" not in path.name
        assert path.is_dir() or b"s3cret" not in path.read_bytes()


@pytest.mark.parametrize("key", ["git", "path", "pypi"])
@pytest.mark.parametrize("login", ["ann:hunter2", "hunter2"])
def test_credentials_reach_no_message(key, login, tmp_path, host):
    origin = {key: f"http://{login}@{host}/.git"} | ({"rev": "v1"} if key == "git" else {})
    with pytest.raises(EvalspecError, match=host) as caught:
        fetch(origin, tmp_path)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_missing_login_fails_without_a_prompt(tmp_path, host):
    with pytest.raises(EvalspecError, match="git exited"):
        fetch({"git": f"http://{host}/.git", "rev": "v1"}, tmp_path)


def test_a_silent_server_times_out(tmp_path, host, cache, monkeypatch):
    monkeypatch.setattr(fetching, "TIMEOUT_SECONDS", 1)
    with pytest.raises(EvalspecError, match="took over 1 seconds"):
        fetch({"git": f"http://{host}/slow", "rev": "v1"}, tmp_path)
    assert entries(cache) == []


def test_concurrent_processes_download_a_release_once(tmp_path, cache):
    files = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND, "tests/test_it.py": "pass"}
    archive = write_tar(
        tmp_path / "links/tiny_lib-1.0.tar.gz",
        {f"tiny_lib-1.0/{name}": text for name, text in files.items()},
    )
    (cache / "sources/.pypi-tiny-lib-1.0.partial/left-by-a-crash").mkdir(parents=True)
    code = (
        "import pathlib; from evalspec.tools.sources import fetch;"
        "print(fetch({'pypi': 'tiny-lib==1.0'}, pathlib.Path()))"
    )
    workers = [
        subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)
        for _ in range(3)
    ]
    printed = {Path(worker.communicate()[0].strip()) for worker in workers}
    archive.unlink()
    folder = fetch({"pypi": "Tiny_Lib == 1.0"}, tmp_path)
    assert printed == {folder} == set(entries(cache))
    assert (folder / "tests/test_it.py").read_text() == "pass"
    assert (tmp_path / "builds").read_text() == "built\n"


def test_a_missing_release_is_named_with_pips_reason(tmp_path, cache):
    with pytest.raises(EvalspecError, match=r"(?s)tiny-lib==2\.0.*No matching distribution"):
        fetch({"pypi": "tiny-lib==2.0"}, tmp_path)
    assert entries(cache) == []


@pytest.mark.parametrize(
    ("files", "links"), [({"../outside": "x"}, []), ({}, [("a/link", "../../outside")])]
)
def test_an_archive_cannot_reach_outside_its_folder(files, links, tmp_path):
    # Not through fetch, because some versions of pip would refuse the archive first.
    archive = write_tar(tmp_path / "bad.tar.gz", files, links)
    with pytest.raises(EvalspecError, match="damaged or unsafe"):
        pypi._unpack(archive, tmp_path / "tree")
    assert not (tmp_path / "outside").exists()


def test_the_hash_follows_names_and_contents_but_not_the_location(tmp_path, repository):
    first = tree_hash(repository)
    moved = repository.rename(tmp_path / "moved")
    assert tree_hash(moved) == first
    (moved / "n.txt").write_text("4\n")
    edited = tree_hash(moved)
    (moved / "n.txt").rename(moved / "m.txt")
    assert len({first, edited, tree_hash(moved)}) == 3


def test_the_hash_ignores_history_and_tool_caches(repository):
    first = tree_hash(repository)
    for name in (".git", "pkg/__pycache__", ".pytest_cache", ".mypy_cache"):
        (repository / name).mkdir(parents=True, exist_ok=True)
        (repository / name / "junk").write_text("x")
    assert tree_hash(repository) == first


def test_the_hash_counts_a_link_without_following_it(tmp_path, repository):
    first = tree_hash(repository)
    (repository / "out").symlink_to(tmp_path)
    linked = tree_hash(repository)
    (tmp_path / "new").write_text("x")
    assert first != linked == tree_hash(repository)


def test_a_missing_folder_has_no_hash(tmp_path):
    with pytest.raises(EvalspecError, match="not a folder"):
        tree_hash(tmp_path / "missing")
