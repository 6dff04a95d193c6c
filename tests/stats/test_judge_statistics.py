"""Corrected estimates and ratings, against simulation and against the field's own libraries."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.judges import STRENGTHS, corrections, judged, tournament
from evalspec.stats.bradley_terry import ratings
from evalspec.stats.intervals import Sample, mean_interval
from evalspec.stats.prediction_powered import Unit, corrected_difference, corrected_mean

# What ppi-python 0.2.3 and choix 0.4.1 gave on the same seeded data in benchmarks/judges.py.
PPI_PYTHON = {
    "good": (0.6877, 0.7064),
    "lenient": (0.6794, 0.7148),
    "harsh": (0.6962, 0.7305),
    "useless": (0.6850, 0.7250),
}
CHOIX = [842.4, 985.0, 1024.8, 1147.7]


@pytest.mark.parametrize("judge", PPI_PYTHON)
def test_a_large_sample_gives_the_interval_of_ppi_python(judge):
    found = corrected_mean(judged(Random(judge), judge, 0.7, 2000, 20_000), (0, 1))
    assert (found.low, found.high) == pytest.approx(PPI_PYTHON[judge], abs=0.0003)


def test_ratings_are_those_of_choix():
    found = ratings(tournament(Random(0), STRENGTHS, 1000))
    assert [rating.rating for rating in found.values()] == pytest.approx(CHOIX, abs=0.5)


@pytest.mark.parametrize("judge", ["good", "lenient", "harsh"])
def test_thirty_labels_cover_a_high_true_rate(judge):
    """This is where an interval without pseudo-labels fails most."""
    mean, difference, width = corrections(judge, 0.95, 30, 150)
    assert min(mean, difference) >= 0.93
    assert width < (0.9 if judge == "good" else 1.01)


def test_a_judge_that_knows_nothing_leaves_the_labels_alone():
    labels = [1.0, 0.0, 1.0] * 10
    units = {str(n): Unit(1, label=x, labelled=1) for n, x in enumerate(labels)}
    units |= {f"more {n}": Unit(n % 2) for n in range(100)}
    flat = corrected_mean(dict(list(units.items())[:30]), (0, 1))
    alone = mean_interval(Sample.of(labels), (0, 1))
    assert flat.value == pytest.approx(2 / 3)
    assert (flat.low, flat.high) == pytest.approx((alone.low, alone.high), abs=0.01)


def test_failed_trials_keep_their_score_and_their_share():
    units = {str(n): Unit(1, label=n % 2 if n < 20 else None, labelled=1) for n in range(60)}
    units |= {f"failed {n}": Unit(0, share=0) for n in range(40)}
    assert corrected_mean(units, (0, 1)).value == pytest.approx(0.6 * 0.5)


score = st.floats(1, 5)


@settings(max_examples=40)
@given(st.lists(st.tuples(score, score), min_size=10, max_size=20), st.lists(score, max_size=20))
def test_an_estimate_lies_in_its_interval_and_that_in_the_range(known, rest):
    units = {str(n): Unit(x, label=y, labelled=x) for n, (x, y) in enumerate(known)}
    units |= {f"u{n}": Unit(x) for n, x in enumerate(rest)}
    found, same = corrected_mean(units, (1, 5)), corrected_difference(units, units, (1, 5))
    assert 1 <= found.low <= found.value <= found.high <= 5
    assert found.low < found.high
    assert same.low < same.value == 0 < same.high


def test_winning_every_match_gives_a_finite_rating_with_room_for_doubt():
    found = ratings([{("a", "b"): 1, ("a", "c"): 1, ("b", "c"): 0.5, ("c", "b"): 0.5}] * 20)
    assert 1000 < found["a"].low < found["a"].rating - 50 < found["a"].high < 2000
    assert found["b"].rating == pytest.approx(found["c"].rating)
    assert [rating.behind_first for rating in found.values()] == [False, True, True]
