from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.stopping import EQUAL, false_verdicts, gates_passed, replay
from evalspec.compare.stopping import shuffled_units
from evalspec.spec.declarations import Compare
from evalspec.stats.betting import ConfidenceSequence
from evalspec.stats.sign import sign_p

differences = st.lists(st.sampled_from([-2, 0, 2]) | st.floats(-2, 2), min_size=1, max_size=30)


@given(st.integers(0, 400), st.integers(1, 400))
def test_the_sign_test_is_the_exact_binomial_test(wins, losses):
    assert sign_p(wins, losses) == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


@given(differences, st.floats(-1.9, 1.9))
def test_the_running_decision_agrees_with_the_interval_whatever_the_order(values, threshold):
    running = ConfidenceSequence(2)
    for value in values:
        running.above(threshold), running.below(threshold)
        running.add(value)
    low, high = ConfidenceSequence(2, sorted(values)).interval()
    assert -2 <= low <= sum(values) / len(values) <= high <= 2
    assert (running.above(threshold), running.below(threshold)) == (
        low > threshold,
        high < threshold,
    )


def test_the_chance_of_ever_leaving_the_true_mean_is_under_the_bound():
    """Exactly, over every path of 200 wins and losses: a win has the chance 0.3."""
    alive, left = {0: 1.0}, 0.0
    for n in range(1, 201):
        step = {w: 0.3 * alive.get(w - 1, 0) + 0.7 * alive.get(w, 0) for w in range(n + 1)}
        alive = {wins: chance for wins, chance in step.items() if chance}
        for wins in (min(alive), max(alive)):
            seen = ConfidenceSequence(1, [1] * wins + [-1] * (n - wins))
            if seen.above(-0.4) or seen.below(-0.4):
                left += alive.pop(wins)
    assert 0.01 < left <= 0.05


@pytest.mark.parametrize("world", EQUAL)
def test_equal_agents_seldom_get_a_verdict(world):
    assert false_verdicts(world, times=60, size=120) <= 0.05


def test_an_unchanged_agent_passes_no_regression_where_not_worse_by_mostly_fails():
    unharmed, close = gates_passed(100, times=300)
    assert unharmed >= 0.95 and close < 0.5


def test_which_scenarios_run_does_not_depend_on_how_long_they_take():
    random = Random(1)
    scores = [(random.random() < 0.7, random.random() < 0.4) for _ in range(1000)]
    steady = replay(scores, 0)
    assert steady.winner == 1 and steady.started < 150
    assert replay(scores, 0, lambda pair: random.expovariate(1)) == steady
    assert replay(scores, 0, lambda pair: 1 + 100 * pair[0]) == steady


def test_the_order_keeps_clusters_whole_and_survives_new_rows():
    compare = Compare(("a", "b"), "a", "score", cluster="document")
    rows = {str(n): {"document": n % 10 if n < 30 else None} for n in range(40)}
    units = shuffled_units(rows, compare)
    assert sorted(map(len, units)) == [1] * 10 + [3] * 10
    assert [unit[0] for unit in units] != sorted((unit[0] for unit in units), key=int)
    grown = shuffled_units({"new": {}} | rows, compare)
    assert [unit for unit in grown if unit != ["new"]] == units
