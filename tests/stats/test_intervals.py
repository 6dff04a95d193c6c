import math
from itertools import combinations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.intervals import EQUAL, UNEQUAL, World, around, rates
from evalspec.stats.intervals import (
    Interval,
    Sample,
    difference_interval,
    mean_interval,
    scenarios_needed,
    verdict,
)
from evalspec.stats.repeats import pass_all, pass_at
from evalspec.stats.student import critical_t, two_sided_p

shares = st.lists(st.integers(0, 100).map(lambda n: n / 100), min_size=2, max_size=40)


@pytest.mark.parametrize("df", [1, 2, 3, 9, 39, 200, 10_000, 1_000_000])
def test_students_t_agrees_with_scipy(df):
    assert critical_t(df) == pytest.approx(stats.t.ppf(0.975, df), rel=1e-7)
    for t in (0, 1e-6, 0.3, 1, 1.7, 2, 5, 30, 1e6, 1e200, math.inf):
        assert two_sided_p(t, df) == pytest.approx(2 * stats.t.sf(t, df), rel=1e-6, abs=1e-150)


def by_the_book(values, guards):
    extended, df = [*values, *guards], len(values) - 1
    centre, error = fmean(extended), stats.sem(extended)
    half = stats.t.ppf(0.975, df) * error
    return centre - half, centre + half, 2 * stats.t.sf(abs(centre) / error, df)


@given(shares)
def test_the_intervals_follow_the_documented_formula(values):
    low, high, _ = by_the_book(values, (0, 1))
    found = mean_interval(Sample.of(values), (0, 1))
    assert (found.low, found.high) == pytest.approx((max(low, 0), min(high, 1)))
    assert found.low <= round(fmean(values), 12) <= found.high

    reach = max(values) - min(values) or max(values) or 1
    low, high, _ = by_the_book(values, (min(values) - reach, max(values) + reach))
    found = mean_interval(Sample.of(values), None)
    assert (found.low, found.high) == pytest.approx((low, high))

    differences = [2 * value - 1 for value in values]
    low, high, p = by_the_book(differences, (-1, 1))
    found = difference_interval(Sample.of(differences), (0, 1))
    assert (found.low, found.high, found.p) == pytest.approx((max(low, -1), min(high, 1), p))

    reach = max(map(abs, differences)) or 7
    found = difference_interval(Sample.of(differences, scale=7), None)
    expected = by_the_book(differences, (-reach, reach))
    assert (found.low, found.high, found.p) == pytest.approx(expected)


def test_one_value_has_no_interval():
    assert mean_interval(Sample.of([0.5]), (0, 1)) is None


@pytest.mark.parametrize("n", [5, 10, 30])
@pytest.mark.parametrize("name", [name for name, world in EQUAL.items() if world.bounds])
def test_simulated_intervals_cover_the_truth_and_seldom_name_a_false_winner(name, n):
    found = rates(EQUAL[name], n, 600)
    assert found["coverage"][0] >= 0.93
    assert found["verdicts"][0] <= 0.07


def test_a_plain_t_interval_fails_the_same_simulation():
    found = rates(EQUAL["steady, but 1 in 10 scores 0"], 10, 600)
    assert found["coverage"][1] < 0.8
    assert found["verdicts"][1] > 0.2


def test_the_guard_still_finds_a_real_gain():
    assert rates(UNEQUAL["steady gain of 0.1"], 50, 200)["verdicts"][0] > 0.95


def test_the_scenarios_said_to_be_needed_give_a_verdict_about_four_times_in_five():
    world = World(around(0.55, 0.3), around(0.5, 0.3), 0.55)
    typical = Sample(n=10, mean=0.05, variance=0.06, least=-0.5, most=0.6, scale=1)
    needed = scenarios_needed(typical, (0, 1), None)
    assert 0.72 < rates(world, needed, 300)["verdicts"][0] < 0.9


def test_only_a_margin_can_settle_no_difference():
    ties = Sample.of([0.0] * 10, scale=1)
    assert scenarios_needed(ties, (0, 1), None) is None
    assert scenarios_needed(ties, (0, 1), 0.05) == 56


@pytest.mark.parametrize(
    ("low", "high", "lost", "better", "margin", "expected"),
    [
        (0.1, 0.3, 0.2, "higher", None, "better"),
        (0.1, 0.3, 0.21, "higher", 0.5, "invalid"),
        (0.1, 0.3, 0, "lower", None, "worse"),
        (-0.3, -0.1, 0, "lower", None, "better"),
        (-0.3, -0.1, 0, "neither", None, "differs"),
        (0.1, 0.3, 0, "higher", 0.3, "equivalent"),
        (0.0, 0.3, 0, "higher", 0.2, "inconclusive"),
    ],
)
def test_verdicts_come_in_their_order(low, high, lost, better, margin, expected):
    assert verdict(Interval(low, high), lost, better, margin) == expected


@given(st.lists(st.booleans(), min_size=1, max_size=7), st.integers(1, 7))
def test_pass_rates_equal_a_count_over_every_choice_of_k_tries(tries, k):
    k = min(k, len(tries))
    choices = list(combinations(tries, k))
    assert pass_at(k, len(tries), sum(tries)) == pytest.approx(fmean(map(any, choices)))
    assert pass_all(k, len(tries), sum(tries)) == pytest.approx(fmean(map(all, choices)))
