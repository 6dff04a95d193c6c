import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

from evalspec.code.environment import BuildFailed, environment_for
from evalspec.code.testing import run_test


@pytest.fixture
def run(shop, offline_pip, monkeypatch):
    for name, value in offline_pip.items():
        monkeypatch.setenv(name, value)
    return lambda test, source=shop: run_test(source, test)


def test_concurrent_calls_share_an_environment_and_leave_no_trace(run, shop, offline_pip):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in shop.rglob("*")}

    before = contents()
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(run, ["tests/test_shop.py::test_writes"] * 3))
    assert [each.outcome for each in runs] == ["passed"] * 3
    assert contents() == before
    assert len(list(Path(offline_pip["EVALSPEC_CACHE"]).glob("environments/*/ready"))) == 1


def test_a_file_reports_each_of_its_tests(run):
    result = run("tests/test_shop.py")
    assert result.outcome == "failed"
    assert result.counts == {"error": 1, "failed": 2, "passed": 4, "skipped": 3}
    assert result.tests == {
        "failed": ["test_cases", "test_fails"],
        "error": ["test_bad_fixture"],
        "passed": ["test_passes", "test_sees_no_secret", "test_writes"],
        "skipped": ["test_deselected", "test_known_bug", "test_skips"],
    }


@pytest.mark.parametrize(
    "test, outcome, message",
    [
        ("./tests/test_shop.py::test_cases[a b/c.py -x]", "passed", ""),
        ("tests/test_shop.py::test_skips", "skipped", "not today"),
        ("tests/test_shop.py::test_pases", "not_found", "tests/test_shop.py::test_passes"),
        ("tests/test_shop.py::test_passes --collect-only", "not_found", ""),
        ("test_skips", "not_found", "tests/test_shop.py::test_skips"),
        ("tests/test_import.py::test_any", "error", "absent_module"),
        ("tests/test_trouble.py::test_exits", "error", "ended early"),
        ("tests/test_trouble.py", "error", "ended early"),
    ],
)
def test_outcomes(run, test, outcome, message):
    result = run(test)
    assert result.outcome == outcome
    assert message in result.message


def test_a_failure_reads_the_same_every_time(run):
    assert run("tests/test_shop.py::test_fails").message == (
        "tests/test_shop.py:9: AssertionError: <object object at 0x…>"
        " <tmp>/pytest/test_fails0 tests/test_shop.py <time>"
    )


@pytest.mark.parametrize(
    "test", ["", "--version", "@options", "tests/test_shop.py -x", "../outside.py", "link.py"]
)
def test_options_and_outside_files_are_refused(run, test):
    with pytest.raises(ValueError, match=r"no options|outside the source"):
        run(test)


def test_a_failed_build_is_not_a_failed_test(run, tmp_path):
    (tmp_path / "requirements.txt").write_text("absent-library")
    (tmp_path / "test_a.py").write_text("def test_a(): ...")
    result = run("test_a.py", tmp_path)
    assert result.outcome == "environment_failed"
    assert "absent-library" in result.message


@pytest.mark.live
def test_a_real_release_runs_its_own_tests(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    download = ["download", "--no-deps", "--no-binary=flask", "-d", tmp_path, "flask==3.1.3"]
    subprocess.run([tmp_path / "venv/bin/pip", *download], check=True)
    with tarfile.open(tmp_path / "flask-3.1.3.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    # This file imports a private name of the pytest in Flask's lock file.
    result = run_test(tmp_path / "flask-3.1.3", "tests/test_cli.py::test_get_version")
    assert result.outcome == "passed"


def test_a_tilde_in_the_cache_folder_means_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("EVALSPEC_CACHE", "~/cache")
    with pytest.raises(BuildFailed, match="inside the source"):
        environment_for(tmp_path.resolve(), Event())
