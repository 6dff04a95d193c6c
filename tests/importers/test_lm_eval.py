import json
import math
import shutil

import pytest

from tests.importers.logs import FIXTURES, caveats, lines, means, samples, write_lines

LOGS = FIXTURES / "lm_eval"


def results(folder):
    (path,) = folder.glob("results_*.json")
    return json.loads(path.read_text())["results"]


def copy(folder, tmp_path):
    shutil.copytree(LOGS / folder, tmp_path / "copy")
    return sorted((tmp_path / "copy").iterdir())


def test_two_models_are_paired_and_keep_lm_evals_means(project):
    report = project.json("import", LOGS / "capitals", "--baseline", "plain")

    assert means(report) == {
        (model, "exact_match"): results(LOGS / "capitals" / model)["capitals"]["exact_match,none"]
        for model in ("bold", "plain")
    }
    (comparison,) = report["comparisons"]
    assert (comparison["agent"], comparison["n"], comparison["verdict"]) == (
        "bold",
        24,
        "worse",
    )
    assert report["agents"]["bold"]["tokens"] is None
    assert not caveats(report)


def test_right_answers_in_bold_are_a_format_miss(project):
    report = project.json("import", LOGS / "capitals", "--baseline", "plain")

    (finding,) = (f for f in report["findings"] if f["code"] == "format-miss")
    assert finding["severity"] == "warning"
    assert (finding["effect"]["agent"], finding["effect"]["reported"]) == ("bold", 0.25)
    assert finding["effect"]["corrected"] == pytest.approx(20 / 24)


def test_each_filter_is_a_metric_of_the_same_trials(project):
    report = project.json("import", LOGS / "filters")

    own = results(LOGS / "filters/bold")["filtered"]
    names = ("exact_match,strict-match", "exact_match,flexible")
    assert means(report) == pytest.approx({("bold", name): own[name] for name in names})
    assert report["agents"]["bold"]["trials"] == 6
    rows = project.sql("select detail from scores where scenario_id = '1' order by metric")
    assert [row["detail"]["answer"] for row in rows] == ["Lima", "[invalid]"]
    (peru,) = project.sql("select data from scenarios where scenario_id = '1'")
    assert peru["data"]["expected"] == ["Lima", "Lima City"]


def test_log_likelihood_tasks_are_slices_with_lm_evals_means(project):
    report = project.json("import", LOGS / "likelihoods")

    own = results(LOGS / "likelihoods/plain")
    ours = {part["value"]: part["agents"]["plain"] for part in report["slices"]}
    assert ours["choices"]["acc_norm"]["mean"] == own["choices"]["acc_norm,none"]
    assert ours["last_word"]["acc"]["mean"] == own["last_word"]["acc,none"]
    perplexity = math.exp(-ours["last_word"]["log_likelihood"]["mean"])
    assert perplexity == pytest.approx(own["last_word"]["perplexity,none"])
    assert report["metrics"]["log_likelihood"]["better"] == "higher"
    assert "brier_score" in caveats(report) and "word_perplexity" in caveats(report)
    assert "where its log reports" not in caveats(report)
    (row,) = project.sql(
        "from trials join scenarios using (scenario_id) where scenario_id = 'choices/1'"
    )
    assert (row["output"], row["data"]["expected"]) == ("Gotham", "Lima")
    assert row["data"]["choices"] == ["Gotham", "Lima", "Metropolis"]


def test_a_pattern_picks_tasks(project):
    report = project.json("import", LOGS / "likelihoods", "--task", "cho*")
    refused = project.cli("import", LOGS / "likelihoods", "--task", "choice")

    assert (report["agents"]["plain"]["trials"], report["slices"]) == (6, [])
    assert "word_perplexity" not in caveats(report)
    assert refused.exit_code == 2 and 'Did you mean "choices"?' in refused.stderr


def test_a_results_file_stands_for_its_samples(tmp_path):
    totals, _ = copy("capitals/bold", tmp_path)

    assert len(samples(totals)) == 24


def test_samples_alone_are_named_after_their_folder(project, tmp_path):
    totals, _ = copy("capitals/bold", tmp_path)
    totals.unlink()

    report = project.json("import", "copy")

    assert means(report) == {("copy", "exact_match"): 0.25}
    assert "has no results file beside it" in caveats(report)


def test_totals_alone_say_how_to_get_samples(project, tmp_path):
    copy("capitals/bold", tmp_path)[1].unlink()

    result = project.cli("import", "copy")

    assert result.exit_code == 2 and "--log_samples" in result.stderr


def test_a_file_cut_between_two_lines_is_noticed(project, tmp_path):
    _, path = copy("capitals/bold", tmp_path)
    write_lines(path, lines(path)[:20])

    result = project.cli("import", "copy")

    assert result.exit_code == 2
    assert f"{path.name}: this file is cut short: it has 20 of the 24" in result.stderr


def test_the_layout_of_earlier_versions_is_read(tmp_path):
    _, path = copy("filters/bold", tmp_path)
    expected = [(s.input, s.output, s.values) for s in samples(path)]
    rows = lines(path)
    for row in rows:
        del row["filter"], row["metrics"]
        row["arguments"] = [[*request.values()] for request in row["arguments"].values()]
    write_lines(path, rows)

    assert [(s.input, s.output, s.values) for s in samples(path)] == expected


@pytest.mark.parametrize(
    ("target", "acc", "expected"), [("2", 0, "3"), ("1", 1, "1"), ("[0, 2]", 1, ["1", "3"])]
)
def test_the_right_option_among_numbers(tmp_path, target, acc, expected):
    row = lines(next((LOGS / "likelihoods/plain").glob("samples_choices*")))[0]
    for number, request in enumerate(row["arguments"].values(), 1):
        request["arg_1"] = f" {number}"

    (sample,) = samples(write_lines(tmp_path / "a.jsonl", [row | {"target": target, "acc": acc}]))

    assert (sample.output, sample.expected) == ("1", expected)


@pytest.mark.parametrize("layout", ["one file", "early names", "flat replies"])
def test_other_layouts_give_the_same_samples(tmp_path, layout):
    totals, logged = copy("capitals/plain", tmp_path)
    rows, usual = lines(logged), samples(totals.parent)
    if layout == "one file":  # as a script saves what `simple_evaluate` returns
        write_lines(totals, [json.loads(totals.read_text()) | {"samples": {"capitals": rows}}])
        logged.unlink()
    elif layout == "early names":
        totals = totals.rename(totals.with_name("results.json"))
        logged.rename(logged.with_name("pretrained__plain_capitals.jsonl"))
    else:
        write_lines(logged, [row | {"resps": row["resps"][0]} for row in rows])

    assert [(s.agent, s.task, s.output, s.values) for s in samples(totals)] == [
        (s.agent, s.task, s.output, s.values) for s in usual
    ]


def test_the_report_does_not_say_that_the_import_called_a_model(project):
    text = " ".join(project.cli("import", LOGS / "capitals").stdout.split())

    assert "Its logs record 48 model calls; the import made none." in text
