import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalspec.metrics.overlap import chrf, rouge
from evalspec.metrics.retrieval import mrr, ndcg, recall_at_k

IDS = st.lists(st.integers(0, 9), max_size=12)
ENGLISH = st.text("abAB12 -_.,'\n", max_size=30)


@given(
    ENGLISH, ENGLISH.filter(str.strip), st.sampled_from(["rouge1", "rouge2", "rougeL", "rougeLsum"])
)
def test_rouge_on_english_is_the_librarys_own(actual, expected, variant):
    from rouge_score.rouge_scorer import RougeScorer

    standard = RougeScorer([variant]).score(expected, actual)[variant].fmeasure
    assert rouge(actual, expected, variant).value == pytest.approx(standard)


def test_overlap_works_in_any_script_and_takes_the_best_reference():
    assert rouge("首都是北京。", "北京").value == pytest.approx(4 / 7)
    assert rouge("Привет, мир", ["нет", "привет мир"], any_of=True).value == 1
    assert chrf("北京是首都", ["上海", "北京是首都"], any_of=True) == 1
    assert chrf("ab", "abc") == pytest.approx(7 / 11)  # precision 1, recall (2/3 + 1/2) / 2
    assert rouge(None, "a").value == chrf(None, "a") == 0


def test_rouge_refuses_texts_that_would_take_minutes():
    with pytest.raises(ValueError, match="too long"):
        rouge("a " * 6000, "b " * 6000)


def test_ranked_metrics_have_their_usual_values():
    ranking, relevant = ["x", "a", "y", "b"], ["a", "b", "c"]
    assert [recall_at_k(ranking, relevant, k).value for k in (1, 2, None)] == [0, 1 / 3, 2 / 3]
    assert [mrr(ranking, relevant, k).value for k in (1, "2", None)] == [0, 0.5, 0.5]
    second, third, fourth = (1 / math.log2(rank + 1) for rank in (2, 3, 4))
    assert ndcg(ranking, relevant).value == pytest.approx((second + fourth) / (1 + second + third))
    assert ndcg(ranking, relevant, 2).value == pytest.approx(second / (1 + second))
    graded = ndcg(ranking, {"a": 1, "b": 3, "x": 0}).value
    assert graded == pytest.approx((second + 3 * fourth) / (3 + second))


@pytest.mark.parametrize("function", [recall_at_k, mrr, ndcg])
@given(IDS, IDS.filter(bool), st.integers(1, 12))
def test_repeating_an_item_never_helps(function, ranking, relevant, k):
    doubled = [item for item in ranking for _ in range(2)]
    once = function(ranking, relevant, k).value
    assert 0 <= function(doubled, relevant * 2, k).value <= once + 1e-9 <= 1 + 1e-8


@pytest.mark.parametrize("function", [recall_at_k, mrr, ndcg])
def test_ids_are_compared_as_text_and_what_is_no_ranking_is_refused(function):
    assert function("[7, 8]", '["7", "8"]').value == function([7], "7").value == 1
    assert (function(None, [1]).value, function([1], []).value) == (0, None)
    for wrong, said in [
        (("a, b", ["a"]), "list of ids"),
        (([{"id": 1}], [1]), "pluck"),
        (([], [1], 0), "`k`"),
    ]:
        with pytest.raises(ValueError, match=said):
            function(*wrong)


@given(st.lists(st.text("ab '\",\\[]", min_size=1).filter(str.strip), min_size=1, max_size=4))
def test_a_cell_may_hold_a_list_as_pandas_writes_it(ids):
    assert recall_at_k(ids, str(ids)).value == 1
