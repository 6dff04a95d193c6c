"""Replies that were cut off before their answer."""

import re
from collections import Counter
from collections.abc import Iterator

from evalspec.audit.answers.forms import amount, is_blank
from evalspec.audit.answers.prose import DECLINES, stated
from evalspec.audit.chance import mean
from evalspec.audit.effects import LEFT_OUT
from evalspec.audit.evidence import FLAT, After, some
from evalspec.audit.experiment import Experiment, experiments_of
from evalspec.audit.graded import Graded, by_agent
from evalspec.audit.wording import (
    example,
    finding_of,
    is_common,
    left_out,
    only_agent,
    quote,
    whose,
)
from evalspec.patterns import Regex
from evalspec.plugins import Finding, finding
from evalspec.values import listed, to_text

_EXPLAINS = ["constant", *FLAT]
_CUT_OFF = "purpose = 'agent' and (response->>'finish_reason') in ('length', 'max_tokens')"
_AT_THE_LIMIT = f"""
    select agent, count(*) as n, max(cap) as cap, {some()} as trials,
      first(said order by lpad(trial_id, 20, ' ')) as said,
      first(scenario_id order by lpad(trial_id, 20, ' ')) as scenario
    from trials join (
      select trial_id, any_value(response->>'content') as said,
        max(coalesce(options->>'max_tokens', options->>'max_completion_tokens')) as cap
      from call_log where {_CUT_OFF} group by all
    ) using (trial_id) group by all order by n desc, agent
"""
_STOPS = """
    select any_value(options->'stop') as stop, agent from call_log join trials using (trial_id)
    where purpose = 'agent' and (options->>'stop') is not null group by agent
"""
_FINISHED = Regex(r"[.!?。\"')\]}>`*$]\s*$")


@finding("truncated", rank=15, explains=_EXPLAINS)
def at_the_token_limit(evidence: After) -> Iterator[Finding]:
    primary = evidence.scoring.compare.primary
    if not primary or not evidence.query(f"select 1 from call_log where {_CUT_OFF} limit 1"):
        return
    if not (rows := evidence.query(_AT_THE_LIMIT)):
        return
    sizes = {row["agent"]: evidence.results.agents[row["agent"]].trials for row in rows}
    counts = listed(
        f"{row['n']:,} of {row['agent']}'s {sizes[row['agent']]:,} trials" for row in rows
    )
    cap = f" of {rows[0]['cap']}" if rows[0]["cap"] else ""
    # With no limit in the spec, a few replies that never end are the agent's own failing.
    least, share = (2, 0.05) if cap else (5, 0.2)
    yield finding_of(
        evidence,
        primary,
        f"In {counts}, the token limit{cap} cut a reply off, so {primary} measures length as well "
        "as skill.",
        dict.fromkeys((trial for row in rows for trial in row["trials"]), LEFT_OUT),
        "On the replies that ended",
        (f"{row['scenario']}: {quote(row['said'] or '')}" for row in rows),
        "Those may be the easier scenarios, so quote neither figure: raise `max_tokens` under "
        "`params`, and run again.",
        any(row["n"] >= max(least, share * sizes[row["agent"]]) for row in rows),
        agent=rows[0]["agent"] if len(rows) == 1 else None,
    )


@finding("truncated", rank=15, explains=_EXPLAINS)
def cut_short(evidence: After) -> Iterator[Finding]:
    """A stop sequence ends a reply as if it were whole, and recorded outputs give no reason."""
    for on in experiments_of(evidence)[:1]:
        declared = any("stop" in str(evidence.spec.document.get(k)) for k in ("models", "agents"))
        stops = {row["agent"]: row["stop"] for row in evidence.query(_STOPS)} if declared else {}
        lacks = _Unfinished(on)
        cut, among = on.search(lambda trial: trial.agent in stops and lacks.answer(trial))  # noqa: B023
        if is_common(cut, among, 0.05):
            stop = stops[next(iter(cut)).agent]
            shown = listed(map(quote, stop if isinstance(stop, list) else [stop]))
            cause = f"probably at the stop sequence {shown}"
            yield _report(on, list(cut), among, cause, "Use a `stop` that cannot occur in a reply.")
        elif is_common(capped := _at_one_length(on, lacks), on.sample, 0.1):
            advice = "Raise the limit on tokens or characters where they were made."
            yield _report(on, capped, on.sample, "all at about the same length", advice)


class _Unfinished:
    """Tells a reply that ends early by what the passing ones have at their end."""

    def __init__(self, on: Experiment) -> None:
        self.on = on
        whole = [t.raw for t in on.sample if on.passes(t) and isinstance(t.raw, str)][:40]
        self.punctuated = mean(bool(_FINISHED.search(text)) for text in whole) >= 0.9
        endings = Counter(word for text in whole for word in set(_words(text)[-6:]))
        self.closing = {word for word, n in endings.items() if n >= max(3, 0.9 * len(whole))}

    def answer(self, trial: Graded) -> bool:
        if self.on.merit(trial.score) >= 0.5 or not isinstance(text := trial.view["output"], str):
            return False
        if is_blank(text) or text.count("```") % 2 or text.count("{") > text.count("}"):
            return True
        still_thinks = "<think>" in text and "</think>" not in text
        if still_thinks or text.rstrip().endswith((":", ",")) or text.endswith(" "):
            return True
        if DECLINES.search(text[:80]):
            return False  # it declines, which is no cut
        if self.punctuated and not _FINISHED.search(text):
            return True
        if self.closing and not self.closing <= set(_words(text)):
            return not stated(text)[1]
        numeric = trial.accepted and amount(to_text(trial.accepted[0]))
        return bool(is_blank(trial.answer) or (numeric and not re.search(r"\d", text)))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d]{2,}|#+", text[-2000:].casefold())


def _at_one_length(on: Experiment, lacks: _Unfinished) -> list[Graded]:
    found = []
    for own in by_agent(() if on.reading.measures_size else on.sample).values():
        texts = {trial: text for trial in own if isinstance(text := trial.view["output"], str)}
        longest = max(map(len, texts.values()), default=0)
        near = [trial for trial, text in texts.items() if len(text) >= 0.85 * longest >= 50]
        cut = [t for t in near if not _FINISHED.search(texts[t]) and lacks.answer(t)]
        if len(cut) >= 0.7 * len(near):
            found += cut
    return found


def _report(
    on: Experiment, cut: list[Graded], among: list[Graded], cause: str, advice: str
) -> Finding:
    return finding_of(
        on.evidence,
        on.name,
        f"{whose(cut, among)} break off before they give an answer, {cause}, and {on.name} counts "
        "them as wrong.",
        left_out(cut),
        "On the replies that ended",
        (example(trial, trial.view["output"]) for trial in cut),
        f"{advice} Then run again.",
        agent=only_agent(cut),
    )
