"""Markdown, JUnit and exports, and that text from outside stays text in each."""

import csv
import io
import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import pytest

from evalspec.report.markdown import escape
from tests.recordings import record

HOSTILE = "=1+1 <script>|\x1b[2J\x9b\x00[/red]\n# ![x](http://a.test) @ann ]]>\u202e\uffff"
STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture
def hostile(project):
    """A run with that text as an id, a slice, an output and a reason, and one failed gate."""
    scores = {"base": [1, 0, 1], "new": [{"error": HOSTILE}, {"score": 1, "said": HOSTILE}, 0.5]}
    record(
        project,
        scores,
        fields={"id": [HOSTILE, "-5", "@SUM(A1)"], "kind": [HOSTILE, "b", "b"]},
        metrics={"tokens": {"value": "{{ -2 }}"}},
        compare={"slices": ["kind"]},
        gates=[{"metric": "score", "min": 0.9}, {"metric": "score", "max": 0.9}],
    )
    project.run("--save", "out/report.md", "--save", "out/report.xml", exit_code=1)
    return project


def test_nothing_printed_can_steer_a_terminal(hostile):
    before = hostile.json("runs")[0]["run_id"]
    hostile.write("spec.yaml.1.jsonl", Path("spec.yaml.0.jsonl").read_text())
    hostile.run(exit_code=1)
    for command in [
        ["report", before],
        ["report", before, "--format", "json"],
        ["report", before, "--format", "markdown"],
        ["diff", before, "latest"],
        ["sql", "select scenario_id, reason, output from trials"],
        ["export", before],
        ["export", before, "--format", "jsonl"],
    ]:
        printed = hostile.cli(*command).stdout
        assert "script" in printed, command
        assert not STEERING.search(printed), command


def test_markdown_and_junit_carry_the_verdict_and_the_gates(hostile):
    comment = Path("out/report.md").read_text()
    assert comment.startswith("### spec\n\n**Inconclusive")
    assert "- **Gate failed**: score of new at least 0.9: the mean is 0.5." in comment
    assert not re.search(r"<|(?<!\\)\[|@ann|http://|^# ", comment, re.M)
    for table in (block for block in comment.split("\n\n") if block.startswith("|")):
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1

    root = ElementTree.parse("out/report.xml").getroot()
    cases = {case.get("name"): case[0].tag for case in root.iter("testcase")}
    assert cases["score of new at least 0.9"] == "failure"
    assert cases["score of new at most 0.9"] == cases["complete"] == "system-out"
    assert [root.get(key) for key in ("tests", "failures", "errors")] == [str(len(cases)), "1", "0"]
    assert "<script>" in root.find("testsuite/system-out").text


def test_junit_has_only_the_attributes_that_jenkins_allows(hostile):
    """As in junit-10.xsd of jenkinsci/xunit-plugin."""
    root = ElementTree.parse("out/report.xml").getroot()
    totals = {"tests", "failures", "errors"}
    assert set(root.attrib) == totals
    assert set(root.find("testsuite").attrib) == totals | {"name", "skipped"}
    assert all(set(case.attrib) == {"name", "classname"} for case in root.iter("testcase"))


def test_piped_output_is_utf8_in_any_locale(project):
    record(project, {"a": [1]})
    project.run()
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    query = "select 'Zo' || chr(235) || chr(26085) as name"
    process = project.start("sql", query, "--format", "csv", env=ascii_only, text=False)
    assert process.communicate()[0].decode() == "name\nZoë日\n"


def test_a_long_comment_is_cut_to_what_github_takes(project):
    record(project, {"a": [1]}, gates=[{"metric": "score", "min": 0}] * 1300)
    comment = project.cli("run", "spec.yaml", "--format", "markdown").stdout
    assert len(comment) < 65_536
    assert "too long for a comment" in comment
    assert comment.endswith("is complete.\n")


def test_junit_fails_exactly_where_the_exit_code_does(project):
    def outcome(*flags):
        result = project.cli("run", "spec.yaml", "--format", "junit", *flags)
        root = ElementTree.fromstring(result.stdout)
        return result.exit_code, root.get("failures") != "0", root.get("errors") != "0"

    record(project, {"a": [0.5] * 20, "b": [0.5] * 20})  # a constant metric earns a warning
    assert outcome() == (0, False, False)
    assert outcome("--strict") == (1, True, False)
    record(project, {"a": [0.5, None]})
    assert outcome() == (3, False, True)


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("set_f1 and pass@k", "set_f1 and pass@k"),
        ("_a_ *b* `c` ~d~ $e$", r"\_a\_ \*b\* \`c\` \~d\~ \$e\$"),
        ("pass@a.test #12 www.a.test", "pass@\u2060a.test #\u206012 www\u2060.a.test"),
        ("> &lt;", "&gt; &amp;lt;"),
    ],
)
def test_markdown_escapes_markup_mentions_and_links(text, written):
    assert escape(text) == written


def test_exports_hold_every_trial_and_only_csv_alters_text(hostile):
    for kind in ("csv", "jsonl", "parquet"):
        assert hostile.cli("export", "-o", f"new/trials.{kind}").exit_code == 0
    exact = [json.loads(line) for line in Path("new/trials.jsonl").read_text().splitlines()]
    assert [row["score"] for row in exact] == [1, 0, 0, 1, 1, 0.5]
    assert (exact[0]["scenario_id"], exact[3]["output"]["said"]) == (HOSTILE, HOSTILE)
    parquet = duckdb.connect().execute("select scenario_id, score from 'new/trials.parquet'")
    assert parquet.fetchall() == [(row["scenario_id"], row["score"]) for row in exact]

    sheet = list(csv.DictReader(io.StringIO(Path("new/trials.csv").read_text())))
    assert [row["scenario_id"][:5] for row in sheet[::2]] == ["'=1+1", "-5", "'@SUM"]
    assert (sheet[1]["reason"][:5], sheet[0]["tokens_score"]) == ("'=1+1", "-2.0")
    scores = hostile.cli("export", "--table", "scores", "--format", "jsonl").stdout
    assert len(scores.splitlines()) == 12

    for flags, complaint in [
        (["--table", "score"], 'Did you mean "scores"?'),
        (["--format", "parquet"], "--output"),
        (["-o", "spec.yaml/trials.csv"], "cannot write"),
        (["--format", "csv", "-o", "results/evalspec.duckdb"], "is the store itself"),
    ]:
        result = hostile.cli("export", *flags)
        assert (result.exit_code, complaint in result.stderr) == (2, True)
