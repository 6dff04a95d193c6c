"""A reply that only announces work is no answer, unless the task is to give one."""

import pytest

from tests.audit.conftest import TOWNS, knows, matching, town, warned

CONTAINS = {"correct": matching("contains")}


@pytest.mark.parametrize("said", ["Let me look that up.", "Sure! I'll check the map now…"])
def test_outputs_that_only_announce_work(recorded, said):
    findings = recorded(lambda n, agent: said if n % 5 == 1 else town(n, agent), CONTAINS)
    (found,) = warned(findings)
    assert (found["code"], len(found["trials"])) == ("unconverged", 12)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("Let me check. It is {}.", "Let me check. It is {}."), ("{}? One moment.", "One moment.")],
)
def test_an_announcement_beside_an_answer_is_no_fault(recorded, right, wrong):
    def output(n, agent):
        return right.format(TOWNS[n]) if knows(n, agent) else wrong.format(town(n, agent))

    assert "unconverged" not in [found["code"] for found in recorded(output, CONTAINS)]
