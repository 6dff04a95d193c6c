"""Rows lose their secrets on the way into a journal, and say so."""

from evalspec.redaction import REDACTED, note_credentials, redact
from evalspec.store.schema import TABLES
from evalspec.values import Row, to_json, to_text

DAMAGED_TRIAL = f"""(
    coalesce(list_has_any(t.redacted::varchar[], ['output', 'step_results', 'state']), false)
    or t.observed is null and contains(concat(t.output, t.step_results), '{REDACTED}')
)"""
"""SQL on `t`, a row of `trials`. Format 1, which has no `observed`, did not say what it changed."""

_REPLIES = {"response", "result", "text"}


def redacted_row(table: str, row: Row) -> Row:
    texts = {name: value for name, value in row.items() if not _is_label(name)}
    hidden = {
        name: value for name, value in redact(texts).items() if to_json(value) != to_json(row[name])
    }
    if hidden.keys() & _REPLIES:
        hidden["key"] = None  # so that the cache never gives it out as the whole reply
    if hidden and "redacted" in TABLES.get(table, ()):
        hidden["redacted"] = sorted({*hidden, *(row.get("redacted") or ())} - {"key"})
    return row | hidden


def was_redacted(stored: Row, request: object) -> bool:
    """Whether a reply of format 1 lost a secret. The mark may also be what was asked for."""
    return REDACTED in to_json(stored) and REDACTED not in to_json(request)


def _is_label(column: str) -> bool:
    return column.endswith(("_id", "_hash")) or column in ("key", "thread")


def note_quoted_credentials(table: str, row: Row) -> None:
    detail = row.get("detail")
    if reason := row.get("reason") or (isinstance(detail, dict) and detail.get("error")):
        note_credentials(to_text(reason), error=True)
    if table == "tool_calls":  # those of external agents and of imported logs
        note_credentials(to_text(row.get("result")), error=bool(row.get("is_error")))
