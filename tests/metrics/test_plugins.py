"""Your own metric functions, from files, modules and installed packages."""

import json
import os
import sys

import pytest

SPEC = """
agents: {echo: {steps: [{name: say, value: "{{ scenario.say }}"}]}}
scenarios: [{say: abc}]
"""
SIZE = """
import evalspec

@evalspec.metric(name="NAME", range=(0, 10), better="lower")
def size(text):
    print("a stray print")
    return evalspec.Score(len(text) * FACTOR, {"letters": set(text)})
"""


def plugin(project, file, name, factor=1):
    project.write(file, SIZE.replace("NAME", name).replace("FACTOR", str(factor)))


def using(*names):
    return {name: {"use": name, "with": {"text": "{{ output }}"}} for name in names}


def test_plugins_load_from_files_modules_packages_and_the_entry_point(project):
    plugin(project, "lib/by_file.py", "a")
    plugin(project, "specs/beside.py", "b")
    plugin(project, "specs/pack/inner.py", "c")
    plugin(project, "site/installed.py", "d")
    project.write("site/x-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: x\nVersion: 1\n")
    project.write("site/x-1.dist-info/entry_points.txt", "[evalspec.plugins]\nx = installed\n")
    plugins = ["../lib/by_file.py", "beside", "pack.inner"]
    project.spec(SPEC, "specs/s.yaml", metrics=using(*"abcd"), plugins=plugins)
    environment = os.environ | {"PYTHONPATH": str(project.folder / "site")}
    out, err = project.start("run", "specs/s.yaml", "--format=json", env=environment).communicate()
    assert out, err
    report = json.loads(out)
    assert [m["mean"] for m in report["agents"]["echo"]["metrics"].values()] == [3] * 4
    assert (report["metrics"]["d"]["better"], report["metrics"]["d"]["range"]) == ("lower", [0, 10])
    assert project.sql("select distinct detail from scores") == [{"detail": {"letters": [*"abc"]}}]


def test_a_plugin_replaces_a_built_in_and_an_edit_is_seen_in_the_same_process(project):
    project.write("other.py", "from evalspec.metrics.text import contains\n")
    project.spec(SPEC, metrics=using("contains"), plugins=["mine.py", "other.py"])
    plugin(project, "mine.py", "contains")
    project.run()
    plugin(project, "mine.py", "contains", factor=2)
    (change,) = project.json("rescore", "spec.yaml")["changes"]
    assert (change["before"], change["after"]) == (3, 6)


def test_two_plugins_cannot_define_one_name(project):
    plugin(project, "one.py", "a")
    plugin(project, "two.py", "a", factor=2)
    project.spec(SPEC, metrics=using("a"), plugins=["one.py", "two.py"])
    assert '"one.py" and "two.py" both define "a"' in project.errors()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = 1\ny = x / 0", "ZeroDivisionError: division by zero (mine.py:3)"),
        ("def a(:", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("def a(text): return 1", "needs `@evalspec.metric`"),
        ("@evalspec.metric('a')\ndef f(text): return 1", "@evalspec.metric(name='a')"),
        ("@evalspec.metric\nasync def a(text): return 1", "without `async`"),
        ("@evalspec.metric(better='high')\ndef a(text): return 1", "`better` is"),
        ("@evalspec.metric(range=(1, 0))\ndef a(text): return 1", "`range` is"),
        (None, "No such file"),
    ],
)
def test_a_broken_plugin_is_a_spec_error_with_its_cause(project, source, words):
    if source:
        project.write("mine.py", f"import evalspec\n{source}\n")
    project.spec(SPEC, metrics=using("a"), plugins="mine.py")
    assert words in project.errors()


@pytest.mark.parametrize(
    ("use", "setting", "said"),
    [
        ("mrr", "k: 0", "needs a `k` that is a whole number from 1, not 0"),
        ("ndcg", "k: 2.5", "needs a `k` that is a whole number from 1, not 2.5"),
        ("rouge", "variant: rougel", 'has no variant "rougel". Did you mean "rougeL"?'),
    ],
)
def test_a_setting_that_cannot_work_is_refused_before_any_call(project, use, setting, said):
    project.spec(f"""
        prompts: {{ask: Say one.}}
        agents: {{solo: {{prompt: ask}}}}
        scenarios: [{{id: 1}}]
        metrics:
          right: {{use: {use}, with: {{actual: "{{{{ output }}}}", expected: one, {setting}}}}}
    """)
    assert project.errors() == f"spec.yaml:5: metrics.right: {use} {said}\n"


def test_a_missing_extra_is_a_spec_error_with_the_install_command(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "math_verify", None)  # which is how Python hides a module
    project.spec("""
        prompts: {ask: Say one.}
        agents: {solo: {prompt: ask}}
        scenarios: [{id: 1}]
        metrics:
          right: {use: math_match, with: {actual: "{{ output }}", expected: 1}}
    """)
    said = 'math_match needs an extra: in the evalspec clone, run pip install ".[math]"'
    assert project.errors() == f"spec.yaml:5: metrics.right: {said}\n"
