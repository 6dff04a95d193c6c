import gzip
import json
import shutil
from pathlib import Path

import pytest

import evalspec
from evalspec.importers import inspect_files, json_stream, log_file
from evalspec.runner import importing
from tests.importers.logs import (
    FIXTURES,
    caveats,
    chat,
    means,
    members,
    samples,
    write_archive,
    write_lines,
)

EACH_KIND = [
    "inspect/tools.eval",
    "inspect/tools.json",
    "promptfoo/errors.json",
    "otel/pydantic_ai.jsonl",
    "chat/anthropic.json",
    str(next(FIXTURES.glob("lm_eval/filters/bold/samples*")).relative_to(FIXTURES)),
]


def refusal(project, *arguments):
    result = project.cli("import", *arguments)
    assert result.exit_code == 2, result.output
    assert not Path("results/evalspec.duckdb").exists()
    assert not [*Path("results").rglob("*.jsonl")]
    return result.stderr


@pytest.mark.parametrize("name", EACH_KIND)
@pytest.mark.parametrize("share", [0.002, 0.6, 0.99])
def test_a_truncated_file_is_named_and_nothing_is_imported(project, tmp_path, name, share):
    data = (FIXTURES / name).read_bytes()
    write_lines(tmp_path / "logs/a.jsonl", [chat("Hello?", reward=1)])
    cut = tmp_path / "logs" / f"cut{Path(name).suffix}"
    cut.write_bytes(data[: int(len(data) * share)])

    said = refusal(project, "logs")

    assert said.startswith(f"logs/{cut.name}") and "is cut short" in said


def test_an_unknown_version_is_refused(project, tmp_path):
    held = members(FIXTURES / "inspect/tools.eval")
    held["header.json"]["version"] = 3
    write_archive(tmp_path / "new.eval", held)
    results = json.loads((FIXTURES / "promptfoo/errors.json").read_text())
    results["results"]["version"] = 9
    write_lines(tmp_path / "new.json", [results])

    assert "new.eval: this file is an Inspect log of version 3" in refusal(project, "new.eval")
    assert "new.json: this file holds promptfoo results of version 9" in refusal(
        project, "new.json"
    )


def test_archives_and_samples_past_the_limits_are_refused(project, tmp_path, monkeypatch):
    for module in (json_stream, log_file, inspect_files):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 1_000_000)
    header = {"header.json": members(FIXTURES / "inspect/tools.eval")["header.json"]}
    write_archive(
        tmp_path / "many.eval",
        header | {f"samples/{n}_epoch_1.json": " " * 900_000 for n in range(9)},
    )
    write_archive(tmp_path / "one.eval", header | {"samples/1_epoch_1.json": [*range(200_000)]})
    (tmp_path / "blank.jsonl.gz").write_bytes(
        gzip.compress(json.dumps(chat("?")).encode() + b" " * 5_000_000)
    )
    write_lines(tmp_path / "long.jsonl", [chat("?"), chat("?" * 5_000_000)])

    for name in ("many.eval", "blank.jsonl.gz"):
        assert "expands past the limit" in (said := refusal(project, name)) and name in said
    for name in ("one.eval", "long.jsonl"):
        assert "holds a sample of over" in (said := refusal(project, name)) and name in said


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"name": "mine"}', "is no log of a kind that evalspec knows"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (json.dumps(chat("?")).encode("utf-16"), "UTF-16"),
        (json.dumps(chat("é"), ensure_ascii=False).encode("latin-1"), "not UTF-8"),
        (
            json.dumps(chat("?")).encode() + b'\n{"id": 2}',
            "log.json:2: this file has a row with no list",
        ),
        (json.dumps(chat("?")).encode() + b"\n" + b"[" * 100_000, "nested too deeply"),
        (
            b'{"version": 2, "eval": {"task": "t"}, "samples": [{}]}',
            "as Inspect: 'model' is missing",
        ),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_bad_file_gets_its_cause(project, tmp_path, content, message):
    (tmp_path / "log.json").write_bytes(content)

    assert message in refusal(project, "log.json")


def test_a_kind_is_told_from_content_however_the_file_was_saved(tmp_path):
    text = (FIXTURES / "promptfoo/errors.json").read_text()
    (tmp_path / "a.txt").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    (tmp_path / "b.json.gz").write_bytes(gzip.compress(text.encode()))
    shutil.copy(FIXTURES / "inspect/errors.eval", tmp_path / "c.zip")

    assert [len(samples(tmp_path / name)) for name in ("a.txt", "b.json.gz", "c.zip")] == [4, 4, 4]


def test_the_same_files_twice_are_one_run_wherever_they_are(project, tmp_path):
    shutil.copytree(FIXTURES / "chat", tmp_path / "moved")
    (tmp_path / "moved/package.json").write_text("{}")
    first = evalspec.import_logs(FIXTURES / "chat")

    again = project.cli("import", "moved", "--format", "json")
    write_lines(tmp_path / "moved/openai.jsonl", [chat("New?", reward=0)])
    changed = project.json("import", "moved")

    assert json.loads(again.stdout)["run_id"] == first.run_id != changed["run_id"]
    assert "already imported" in again.stderr and "moved/package.json" in again.stderr
    assert len(project.sql("from runs")) == 2


def test_an_id_with_two_inputs_is_not_paired(project, tmp_path):
    same = [chat(f"Q{n}", id=n, reward=1) for n in range(3)]
    write_lines(tmp_path / "logs/a.jsonl", [*same, chat("Old", id=9, reward=1)])
    write_lines(tmp_path / "logs/b.jsonl", [chat("New", id=9, reward=0), *same[::-1]])

    report = project.json("import", "logs")

    (comparison,) = report["comparisons"]
    assert (comparison["n"], comparison["diff"]) == (3, 0)
    assert means(report) == {("a", "reward"): 1, ("b", "reward"): 0.75}
    assert 'those samples are not paired: "9"' in caveats(report)


def test_an_interrupted_import_leaves_nothing(project, monkeypatch):
    store_whole = importing.trace_rows

    def interrupt(trace):
        if trace.trial.scenario_id == "peru":
            raise KeyboardInterrupt
        return store_whole(trace)

    monkeypatch.setattr(importing, "trace_rows", interrupt)

    assert project.cli("import", FIXTURES / "chat").exit_code == 3
    assert not [*Path("results").rglob("*.jsonl"), *Path("results").glob("*.duckdb")]


def test_a_written_spec_scores_the_logs_anew_and_runs(project, tmp_path):
    logs = [FIXTURES / "inspect/tools.eval", FIXTURES / "inspect/capitals/plain.eval"]
    imported = project.json("import", *logs, "--write-spec", "specs/old.yaml")
    with (tmp_path / "specs/old.yaml").open("a") as spec:
        spec.write('  calls: {value: "{{ tool_calls | length }}"}\n')
        spec.write('  turns: {value: "{{ messages | length }}"}\n')

    rescored = project.cli("rescore", "specs/old.yaml", "--format", "json")
    rerun = project.run(spec="specs/old.yaml")

    report = json.loads(rescored.stdout)
    assert (report["run_id"], rescored.stderr) == (imported["run_id"], "")
    assert means(report).items() > means(imported).items()
    assert means(report)["openai-api/lab/plain", "calls"] == 6 / 8
    assert means(rerun) == means(report)
    assert [a["tokens"] for a in rerun["agents"].values()] == [
        a["tokens"] for a in report["agents"].values()
    ]
    again = project.cli("import", *logs, "--write-spec", "specs/old.yaml")
    assert again.exit_code == 2 and "exists already" in again.stderr


def test_a_written_spec_keeps_errors_and_missing_samples_apart(project, tmp_path):
    write_lines(tmp_path / "a.jsonl", [chat("One?", reward=1), chat("Two?", error="timeout")])
    write_lines(tmp_path / "b.jsonl", [chat("One?", reward=0), chat("Three?", reward=1)])

    imported = project.json("import", ".", "--write-spec", "spec.yaml", exit_code=3)

    assert project.run(exit_code=3)["agents"] == imported["agents"]
    assert [agent["errors"] for agent in imported["agents"].values()] == [1, 0]
    assert project.run("--agent", "b")["agents"]["b"] == imported["agents"]["b"]
    assert project.json("import", ".", exit_code=3)["run_id"] == imported["run_id"]


def test_text_from_a_log_is_never_a_template(project, tmp_path):
    odd = "{{ 7*7 }} ${HOME} [x]: 1e3 #"
    write_lines(tmp_path / f"{odd}.jsonl", [chat(odd, odd, scores={odd: 1, "1e3": 0})])

    report = project.json("import", f"{odd}.jsonl", "--write-spec", "spec.yaml")

    assert list(report["metrics"]) == [odd, "1e3"]
    assert means(project.run()) == means(report)
    assert project.sql("select distinct scenario_id, output from trials") == [
        {"scenario_id": odd, "output": odd}
    ]


def test_a_plugin_adds_a_format(project):
    project.write("answers.txt", "MINE\nold,q1,0\nnew,q1,1\n")
    project.write(
        "mine.py",
        """
        import evalspec

        @evalspec.importer("mine", recognises=lambda log: log.start.startswith(b"MINE"))
        def read(log):
            for line in log.path.read_text().split()[1:]:
                agent, question, score = line.split(",")
                yield evalspec.Sample(agent=agent, input=question, scores={"right": int(score)})
        """,
    )

    report = project.json("import", "answers.txt", "--plugin", "mine.py")

    assert means(report) == {("old", "right"): 0, ("new", "right"): 1}
    assert project.sql("select distinct observed, tokens from trials") == [
        {"observed": [], "tokens": None}
    ]


@pytest.mark.parametrize(
    "name",
    [
        "inspect/tools.eval",
        "inspect/tools.json",
        "promptfoo/errors.json",
        "otel/both.json",
        "otel/pydantic_ai.jsonl",
    ],
)
def test_a_log_that_is_refused_as_scenarios_points_to_import(project, name):
    project.spec(
        prompts={"p": "{{ scenario.question }}"},
        agents={"a": {"prompt": "p"}},
        scenarios=str(FIXTURES / name),
    )

    assert "evalspec import" in project.errors()


def test_the_starter_logs_show_a_verdict_that_formatting_decided(project):
    project.cli("init")

    report = project.json("import", "logs/")

    assert means(report) == {
        ("SmolLM2-135M", "exact_match"): 0,
        ("SmolLM2-360M", "exact_match"): 0.7,
    }
    (finding,) = (found for found in report["findings"] if found["code"] == "format-miss")
    assert (finding["effect"]["agent"], finding["effect"]["corrected"]) == ("SmolLM2-135M", 0.975)


def test_a_key_that_a_log_quotes_reaches_no_file(project, tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_API_KEY", key := "sk-7Hq2Lm9Xw4Rt8Zp3Vb6N")
    write_lines(tmp_path / "in/log.jsonl", [chat(f"Use {key}", f"Used {key}", error=key, reward=1)])

    project.json("import", "in", "--write-spec", "out/spec.yaml")

    stored = repr(project.sql("from trials join scenarios using (scenario_id)"))
    written = "".join(path.read_text() for path in (tmp_path / "out").rglob("*.json*"))
    assert "Used [redacted]" in stored and key not in stored + written


def test_tasks_of_unlike_form_and_tests_with_no_expected_value_are_no_fault(project, tmp_path):
    held = members(FIXTURES / "inspect/no_system_prompt.eval")
    header, sample = held["header.json"] | {"results": None}, held["samples/France_epoch_1.json"]
    tasks = {"letters": [*"ABCDABCDABCDABCDAB", ""], "words": ["north", "south"], "open": [""] * 3}
    for task, targets in tasks.items():
        rows = [
            sample | {"id": n, "input": f"Is it {task} {n}?", "target": t}
            for n, t in enumerate(targets)
        ]
        about = header["eval"] | {"task": task, "task_id": task}
        write_lines(tmp_path / f"logs/{task}.json", [header | {"eval": about, "samples": rows}])

    report = project.json("import", "logs")

    odd = [found["scenarios"] for found in report["findings"] if found["code"] == "odd-expected"]
    assert odd == [["letters/18"]]
