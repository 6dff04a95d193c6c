"""Built-in metrics of overlap with a reference text, by rouge-score and sacreBLEU."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from evalspec.errors import suggest
from evalspec.metrics.answers import answer_text, expected_texts, words
from evalspec.plugins import Score, extra, metric

MAX_WORD_PAIRS = 25_000_000  # ROUGE-L fills a table of this size
_VARIANTS = ("rouge1", "rouge2", "rougeL", "rougeLsum")


class _Tokenizer:
    """It splits English as the library's own does, which drops every other script."""

    @staticmethod
    def tokenize(text: str) -> list[str]:
        return words(re.sub("[-−_]", " ", text)) if re.search(r"[^\W_]", text) else []


def _rouge_needs(given: Mapping[str, Any]) -> str | None:
    if isinstance(variant := given.get("variant"), str) and variant not in _VARIANTS:
        return f'has no variant "{variant}". {suggest(variant, _VARIANTS)}'
    return extra("overlap", "rouge_score")(given)


@metric(range=(0, 1), parses_text=False, requires=_rouge_needs)
def rouge(actual: Any, expected: Any, variant: str = "rougeL", any_of: bool = False) -> Score:
    """ROUGE's F1, without stemming. `variant` is rouge1, rouge2, rougeL or rougeLsum."""
    from rouge_score.rouge_scorer import RougeScorer

    if variant not in _VARIANTS:
        raise ValueError(f'there is no variant "{variant}". {suggest(variant, _VARIANTS)}')
    given, references = answer_text(actual), expected_texts(expected, any_of)
    longest = max(len(words(reference)) for reference in references)
    if "L" in variant and len(words(given)) * longest > MAX_WORD_PAIRS:
        raise ValueError(f"the texts are too long for {variant}; use `variant: rouge2`")
    best = RougeScorer([variant], tokenizer=_Tokenizer).score_multi(references, given)[variant]
    return Score(best.fmeasure, {"precision": best.precision, "recall": best.recall})


@metric(range=(0, 1), parses_text=False, requires=extra("overlap", "sacrebleu"))
def chrf(actual: Any, expected: Any, any_of: bool = False) -> float:
    """The F-score of runs of up to six characters, with recall weighing twice as much."""
    references = expected_texts(expected, any_of)
    return float(_chrf().sentence_score(answer_text(actual), references).score) / 100


@cache
def _chrf() -> Any:
    from sacrebleu.metrics.chrf import CHRF

    return CHRF()
