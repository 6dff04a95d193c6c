"""The text report, as someone reads it."""

import pytest

from evalspec.report import figures
from evalspec.report.section import Table
from evalspec.report.text import lay_out
from tests.recordings import FAILS, SCORE, flat, record


def printed(project, exit_code=0):
    result = project.cli("run", "spec.yaml", "--full")
    assert result.exit_code == exit_code, result.output
    assert max(map(len, result.stdout.splitlines())) <= 100
    return result.stdout


def paragraphs(text):
    return [*map(flat, text.split("\n\n"))]


def test_an_ordinary_report_leads_with_the_answer_and_fits_a_screen(project):
    base = [{"score": n % 4 / 10, "tokens": 100} for n in range(30)]
    new = [{"score": 0.6 + n % 3 / 10, "tokens": 250} for n in range(30)]
    record(project, {"base": base, "new": new})
    text = printed(project)
    assert paragraphs(text)[0].startswith("new beats base on score: 0.700 against 0.143")
    assert paragraphs(text)[0].endswith("p < 0.001) over 30 scenarios, at 2.5× the tokens.")
    assert len(text.splitlines()) <= 24


def test_a_verdict_that_turns_on_failures_says_so_right_under_the_headline(project):
    scores = {"react": [FAILS] * 6 + [0.9] * 24, "supervisor": [0.7] * 6 + [0.6] * 24}
    record(project, scores, metrics={"verification": {"value": "{{ output.score * 0 }}"}})
    text = printed(project)
    headline, alert, *_ = paragraphs(text)
    assert headline.startswith("supervisor loses 24 scenarios and wins 6")
    assert "0.620 against 0.720" in headline
    assert "6 failed trials left out, score would read 0.900 for react against 0.620" in alert
    assert "the verdict worse" in alert
    assert alert.endswith("With them counted, it is inconclusive.")
    assert "24 of 30 scored" in text
    assert "A failed trial gets the worst score on score; it is left out on verification" in flat(
        text
    )
    assert all("(warning" in line for line in text.splitlines() if "]  inconclusive" in line)


def test_a_win_over_an_agent_that_never_finished_is_not_left_bare(project):
    record(project, {"base": [FAILS] * 9 + [{"error": "other"}], "new": [1] * 10})
    text = printed(project)
    assert paragraphs(text)[1] == "Failures decide this: new and base both finished 0 scenarios."
    assert "10 trials of base failed, 9 of them with: gave up" in text


def test_the_headline_quotes_the_pairs_that_it_compares_and_owns_up_to_errors(project):
    scores = {"base": [1, 1] + [0.25] * 18, "new": [None, {"score": "?"}] + [0.75] * 18}
    record(project, scores, gates=[{"metric": "score", "min": 0.5}])
    text = printed(project, 3)
    headline, alert, gate, *_ = paragraphs(text)
    assert "0.750 against 0.250, a difference of +0.500" in headline
    assert alert == "The run is incomplete: errors keep 1 trial and 1 score out of these figures."
    assert gate.startswith("gate FAILED: score of new at least 0.5")
    assert "18 of 20 scored" in text
    assert 'score could not score 1 trial: "?" is not a number' in text


def test_many_comparisons_make_one_sentence_and_a_table(project):
    levels = {"base": 0.5, "a": 0.9, "b": 0.1, "c": 0.5, "d": 0.9}
    scores = {name: [[level, level - 0.1]] * 20 for name, level in levels.items()}
    sliced = {"fields": {"kind": "xy" * 10}, "compare": {"slices": ["kind"]}}
    record(project, scores, SCORE | {"better": "lower"}, **sliced)
    text = flat(printed(project))
    assert "better for b; worse for a and d; inconclusive for c." in text[:120]
    assert "wins ties losses a 0 0 20 b 20 0 0" in text
    assert "lowest highest sd base 2 0.400 0.500" in text
    assert "kind = y base 10 0.450 a 10 0.850 +0.400" in text
    assert "among 4 comparisons a false verdict is likelier" in text


def test_a_rescoring_shows_under_each_trial_what_is_new_in_its_detail(project):
    def missing(*wanted):
        return {"use": "set_missing", "with": {"actual": ["a"], "expected": [*wanted]}}

    record(project, {"a": [1]}, missing("a", "old"))
    project.run()
    record(project, {"a": [1]}, missing("a", "old", "new"))
    lines = project.cli("rescore", "spec.yaml", "--full").stdout.splitlines()
    assert lines[0].endswith("with no model call.")
    assert [line for line in lines if line.startswith("    missing")] == ["    missing: new"]


@pytest.mark.parametrize(
    ("value", "written"),
    [(0.0012, "0.0012"), (0.00014, "0.00014"), (-0.0, "0.000"), (12.34, "12.3"), (4812.4, "4,812")],
)
def test_numbers_keep_the_digits_that_tell_them_apart(value, written):
    assert figures.number(value) == written


def test_columns_line_up_around_wide_characters_and_line_breaks():
    table = Table(["id", "n"], [["日本語", "1"], ["a\n\tb", "22"]], frozenset([1]))
    assert lay_out(table).splitlines() == ["id       n", "日本語   1", "a\\n\\tb  22"]
