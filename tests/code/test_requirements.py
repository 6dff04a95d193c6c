import pytest

from evalspec.code.requirements import install_arguments, locked_versions

PROJECT = '[project]\nname = "my_app"\n'


@pytest.mark.parametrize(
    "files, expected",
    [
        ({}, ["pytest"]),
        ({"requirements.txt": "a==1  # why\n"}, ["a==1", "pytest"]),
        (
            {"pyproject.toml": PROJECT + "optional-dependencies = {testing = ['a'], docs = ['b']}"},
            ["-e", ".[testing]", "pytest"],
        ),
        (
            {
                "pyproject.toml": PROJECT + "[dependency-groups]\nbase = ['a']\n"
                "dev = ['My-App[full]', 'ruff>=1', {include-group = 'base'}]"
            },
            ["-e", ".[full]", "pytest", "a"],
        ),
        (
            {
                "setup.py": "",
                "requirements/tests.txt": "-r base.txt\n--no-index\nb==2 \\\n  --hash=sha256:0",
                "requirements/base.txt": "a",
                "requirements/dev.txt": "c",
            },
            ["-e", ".", "pytest", "a", "b==2"],
        ),
        (
            {"pyproject.toml": PROJECT, "requirements.txt": "-e .[full]\nmkdocs==1\na"},
            ["-e", ".[full]", "pytest", "a"],
        ),
        (
            {"setup.py": "", "setup.cfg": "[options.extras_require]\ntest = a"},
            ["-e", ".[test]", "pytest"],
        ),
    ],
)
def test_the_projects_own_test_dependencies_are_installed(tmp_path, files, expected):
    (tmp_path / "requirements").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert install_arguments(tmp_path) == expected


def test_a_lock_file_pins_what_it_can(tmp_path):
    (tmp_path / "uv.lock").write_text(
        "package = [{name = 'a', version = '1'}, {name = 'b', version = '1'},"
        "{name = 'b', version = '2'}, {name = 'me', version = '3', source = {editable = '.'}}]"
    )
    assert locked_versions(tmp_path) == ["a==1", "b<=2"]
