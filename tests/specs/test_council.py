"""The shipped council, with five ways in which a real eval of this design went wrong."""

import re

import pytest

from tests.provider import completion
from tests.specs.shipped import Shipped, codes, means

DOMAINS = ["Growth", "Risk", "Legal", "TechDebt", "Customer"]


def report_on(domains, severity=5):
    findings = [{"domain": d, "issue": "An issue.", "severity": severity} for d in domains]
    return {"findings": findings, "summary": "A trade-off.", "recommendation": "proceed"}


class Script:
    """What each part says. Tests replace the parts that matter to them."""

    def __init__(self):
        self.one_call = self.chair = lambda prompt: report_on(DOMAINS)
        self.opening = lambda seat: {"findings": [{"issue": f"{seat} matters.", "severity": 2}]}
        self.rebuttal = lambda seat: {"argument": "I agree.", "rebuts": []}

    def __call__(self, request):
        prompt = request["messages"][0]["content"]
        if request.schema == "report":
            return (self.chair if "You chair" in prompt else self.one_call)(prompt)
        return getattr(self, request.schema)(re.search(r"You are the (\w+) specialist", prompt)[1])


@pytest.fixture
def script(provider):
    provider.answer = Script()
    return provider.answer


@pytest.fixture
def council(project, script):
    shipped = Shipped(project, "council")
    shipped.flags += ["--repeats", "1", "--limit", "2"]
    return shipped


def test_a_domain_that_the_council_drops_is_counted_though_one_call_misses_none(
    council, script, project
):
    script.chair = lambda prompt: report_on(DOMAINS[1:])
    report = council.run("--limit", "5")
    scores = means(report, "council")
    assert (scores["missed_by_one_call"], scores["missed_by_council"]) == (0, 1)
    assert (scores["domains_covered"], means(report, "one_call")["domains_covered"]) == (4, 5)
    details = project.sql("select detail from scores where metric = 'missed_by_council' and value")
    assert ["Growth" in str(row["detail"]) for row in details] == [True] * 5
    # The retry never converged: that is loud, and every attempt is kept.
    assert ("constant", "missed_by_one_call") in codes(report)
    assert "unconverged" in dict(codes(report))
    ends = "select distinct status, attempts, converged, problems from steps where attempts > 1"
    assert project.sql(ends) == [
        {"status": "ok", "attempts": 4, "converged": False, "problems": ["Growth"]}
    ]
    assert len(project.sql("from attempts")) == 5 * 4


def test_one_call_is_free_to_miss_a_domain(council, script):
    script.one_call = lambda prompt: report_on(DOMAINS[:3])
    report = council.run()
    assert means(report, "council")["missed_by_one_call"] == 2
    assert report["agents"]["one_call"]["tokens"] == 2 * 15  # no repair forced the rest in


def test_a_mild_domain_is_asked_for_again_even_after_an_attempt_that_gains_nothing(
    council, script, project, provider
):
    drafts = iter([DOMAINS[:4], DOMAINS[:4], DOMAINS])
    script.chair = lambda prompt: report_on(next(drafts), severity=1)
    assert means(council.run("--limit", "1"), "council")["domains_covered"] == 5
    ends = project.sql("select attempts, converged from steps where name = 'synthesis'")
    assert ends == [{"attempts": 3, "converged": True}]
    assert sum("no finding for Customer" in r.prompt for r in provider.requests) == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pluck('rebuts')", "pluck('rebut')", 'Did you mean "rebuts"?'),
        ("steps.cross_examination | pluck('rebuts')", "output.conflict_count", "conflict_count"),
    ],
)
def test_reading_a_field_that_nothing_writes_is_an_error_not_a_zero(council, old, new, message):
    council.edit(old, new)
    assert message in council.project.errors(council.path)


def test_conflicts_are_unordered_pairs_of_rebuttals_whatever_their_words(council, script):
    said = {
        "Growth": ("Savings, cost, ROI.", ["Customer"]),
        "Customer": ("Churn, friction, retention.", ["Growth", "Growth"]),
        "Risk": ("The contract is a danger.", ["TechDebt"]),
        "Legal": ("The contract is a danger.", ["Legal"]),
        "TechDebt": ("The contract is a danger.", []),
    }
    script.rebuttal = lambda seat: dict(zip(["argument", "rebuts"], said[seat], strict=True))
    report = council.run()
    assert means(report, "council")["conflicts"] == 2
    assert means(report, "one_call").get("conflicts") is None
    assert "conflicts" not in {comparison["metric"] for comparison in report["comparisons"]}


def test_editing_the_synthesizers_prompt_pays_only_for_the_synthesizer(council, provider):
    council.run()
    assert len(provider.requests) == 2 * (1 + 11)
    provider.requests.clear()
    council.edit("Merge findings", "Briefly merge findings", "prompts/council/synthesis.j2")
    assert council.run()["reused_calls"] == 22
    assert ["Briefly merge" in request.prompt for request in provider.requests] == [True, True]


def test_the_council_goes_on_without_one_failed_specialist(council, script, project):
    sound = script.opening
    script.opening = lambda seat: completion("{", "length") if seat == "Legal" else sound(seat)
    report = council.run("--limit", "1")
    assert means(report, "council")["specialists_heard"] == 4
    assert (report["agents"]["council"]["failed"], report["agents"]["council"]["tokens"]) == (
        0,
        150,
    )
    assert project.sql("select path, status from steps where status != 'ok' order by seq") == [
        {"path": "opening[Legal]", "status": "failed"},
        {"path": "cross_examination[Legal]", "status": "skipped"},
    ]


def test_an_invalid_synthesis_fails_the_trial_with_its_trace_kept(council, script, project):
    script.chair = lambda prompt: report_on(DOMAINS, severity=11)
    assert means(council.run("--limit", "1"), "council")["domains_covered"] == 0
    (trial,) = project.sql("from trials where agent = 'council'")
    assert (trial["status"], trial["tokens"]) == ("failed", (10 + 4 * 3) * 15)
    assert trial["reason"].startswith('synthesis: the output does not fit schema "report"')
    assert list(trial["step_results"]) == ["opening", "cross_examination"]
    assert len(project.sql("from attempts where reason is not null")) == 4
