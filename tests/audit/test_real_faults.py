"""A few of the rebuilt bug reports: kinds that no other test has. The benchmark runs them all."""

import pytest

from benchmarks.real_faults.cases import HERE, Case
from tests.audit.conftest import warned

CAUGHT = {
    "09-label-off-by-one": ("suspect-expected", 0.725),
    "15-max-tokens": ("truncated", 31 / 34),
    "16-stop-sequence": ("truncated", 25 / 26),
    "21-empty-dropped": ("survivorship", 0.725),
    "23-judge-position": ("judge-biased", 0.475),
    "35-incorrect-has-correct": ("lenient-metric", 0.55),
    "36-aliases-joined": ("odd-expected", 0.85),
    "40-judge-inverted": ("judge-biased", 0.85),
    "43-worded-choice": ("format-miss", 0.85),
    "45-last-letter": ("format-miss", 0.85),
    "51-reference-context": ("cannot-vary", 0.417),
    "58-rubric-without-slots": ("judge-biased", None),
    "59-judge-roles-swapped": ("broken-prompt", None),
    "64-values-unchecked": ("ignores-scenario", 0.6),
    "66-gold-calls-short": ("odd-expected", 0.75),
    "67-skipped-tests": ("lenient-metric", 0.4),
    "71-question-cut-off": ("broken-prompt", 0.82),
    "73-repeats-from-cache": ("same-output", None),
    "74-random-fallback": ("lenient-metric", 0.35),
    "76-splits-pooled": ("skewed-sample", 0.545),
    "84-rate-cannot-rise": ("constant", None),
    "99-unigrams-smoothed": ("misnamed-metric", 0.349),
    "101-no-answer-cue": ("format-miss", None),
    "104-turns-collapsed": ("unconverged", 0.909),
    "105-user-stops-early": ("unconverged", 0.731),
    "106-unequal-users": ("confounded", None),
}


@pytest.mark.parametrize("name", CAUGHT)
def test_the_one_warning_gives_its_figure(name):
    (found,) = warned(Case(HERE / "reports" / name).findings("faulty"))
    corrected = found["effect"] and found["effect"]["corrected"]
    assert (found["code"], corrected) == pytest.approx(CAUGHT[name], abs=0.01)


def test_conversations_that_differ_only_in_the_agents_model_are_not_confounded():
    assert warned(Case(HERE / "reports" / "106-unequal-users").findings("sound")) == []


def test_no_check_breaks_on_an_empty_output_that_passes():
    findings = Case(HERE / "reports" / "103-blank-judged-right").findings("faulty")
    assert [found["code"] for found in findings if "broke" in found["message"]] == []
    assert "rewards-nothing" in [found["code"] for found in warned(findings)]


def test_two_warnings_on_one_metric_also_give_the_figure_after_both():
    first, second = warned(Case(HERE / "reports" / "47-decimal-point").findings("faulty"))
    assert "put right too, current would score 0.60, not 0.75" in first["message"]
    assert (second["effect"]["agent"], second["effect"]["verdict"]) == ("candidate", "inconclusive")


def test_the_verdict_beside_a_baselines_figure_says_whom_it_is_for():
    (found,) = warned(Case(HERE / "reports" / "54-rank-discount").findings("faulty"))
    assert (found["effect"]["agent"], found["effect"]["verdict_for"]) == ("current", "candidate")
    assert "the verdict would be better for candidate, not inconclusive" in found["message"]
