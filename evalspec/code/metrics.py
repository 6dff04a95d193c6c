"""Metrics for answers about code. Every start of evalspec loads this, so its imports wait."""

from collections.abc import Mapping, Sequence
from typing import Any

from evalspec.plugins import Score, metric


@metric(range=(0, 1))
def citation_grounding(text: str, source: str) -> Score:
    """The share of the symbols and files cited in `text` that exist in the folder `source`."""
    from evalspec.code.citations import check_citations
    from evalspec.code.files import source_folder
    from evalspec.code.index import index_of

    if not isinstance(text, str):
        raise ValueError(f"text must be text, not {text!r:.80}. Pass the field with the answer.")
    index = index_of(source_folder(source))
    if not index.parsed:
        raise ValueError(f'source "{source}" has no Python files to check citations against.')
    citations = check_citations(index, text)
    return Score(_share(citations, "found"), {"citations": citations})


@metric(range=(0, 1))
def verification_rate(
    claims: Sequence[Mapping[str, Any]] | None, tool_calls: Sequence[Mapping[str, Any]]
) -> Score:
    """The share of claims whose test ran in this trial, with an outcome that fits the verdict."""
    from evalspec.code.verification import check_claims

    checked = check_claims(claims, tool_calls)
    return Score(_share(checked, "verified"), {"claims": checked})


def _share(rows: Sequence[Mapping[str, bool]], key: str) -> float | None:
    return sum(row[key] for row in rows) / len(rows) if rows else None
