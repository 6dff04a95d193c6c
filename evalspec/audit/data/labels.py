"""Expected values that the prompt never offers."""

from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

from evalspec.audit.answers.forms import amount
from evalspec.audit.answers.options import letter_of, option_named, options_in
from evalspec.audit.answers.prose import mentions
from evalspec.audit.data.rendered import Recipient, agents_of
from evalspec.audit.data.scenarios import expected_values
from evalspec.audit.evidence import FLAT, Before
from evalspec.audit.wording import quote
from evalspec.plugins import Finding, finding
from evalspec.values import count, listed

_MOST_LABELS = 30
_RENDERED = 500


@finding("odd-expected", stage="before", rank=10, explains=["constant", *FLAT])
async def never_offered(evidence: Before) -> AsyncIterator[Finding]:
    values = {key: v for key, v in expected_values(evidence).items() if isinstance(v, str)}
    labels = Counter(values.values())
    if not 2 < len(labels) <= min(_MOST_LABELS, len(values) / 3) or any(map(amount, labels)):
        return
    lettered = all(len(label) <= 3 and letter_of(label) for label in labels)
    for agent in agents_of(evidence):
        if keys := await (_letters if lettered else _words)(agent, values):
            lacking = listed(map(quote, dict.fromkeys(values[key] for key in keys)))
            yield Finding(
                f"The prompt of {agent} does not offer {lacking} among its answers, yet that is "
                f"expected in {len(keys):,} of {count(len(values), 'scenario')}: "
                f"{listed(keys, 6)}. It reads {quote(await agent.prompt(keys[0]), 150)}. Offer "
                "every answer, spelt as in the data.",
                scenarios=tuple(keys),
            )
            return


async def _letters(agent: Recipient, values: dict[str, Any]) -> list[str]:
    """The latest letters first, since those are the ones that a short list loses."""
    keys = []
    for key in sorted(values, key=values.__getitem__, reverse=True)[:_RENDERED]:
        shown = options_in((await agent.calls(key))[0])
        if not shown or option_named(values[key], shown) is not None:
            break
        keys.append(key)
    return keys


async def _words(agent: Recipient, values: dict[str, Any]) -> list[str]:
    firsts = {value: key for key, value in values.items()}
    prompts = [await agent.prompt(key) for key in list(firsts.values())[:4]]
    offered = {label for label in firsts if all(mentions(text, label) for text in prompts)}
    if len(offered) < max(2, 0.6 * len(firsts)):
        return []
    lacking = {v for v in firsts.keys() - offered if not mentions(await agent.prompt(firsts[v]), v)}
    return [key for key, value in values.items() if value in lacking]
