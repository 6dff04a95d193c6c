"""Names for the agents and scenarios of logs that were never meant to be read together."""

import re
from collections import defaultdict
from collections.abc import Collection, Container
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

from evalspec.redaction import redact
from evalspec.spec.scenarios import scenario_id
from evalspec.stats.groups import grouped
from evalspec.values import Row, digest, shorten, to_text

_LONGEST_ID = 60
_LONGEST_SETTING = 40
_CREDENTIAL = re.compile(r"(key|token|secret|password|headers|url)$", re.IGNORECASE)


@dataclass(frozen=True)
class Setup:
    """An agent as one log ran it on one task."""

    agent: str
    task: str | None
    fingerprint: str
    settings: Row = field(compare=False)

    @classmethod
    def of(cls, agent: str, task: str | None, settings: Row) -> "Setup":
        kept = {k: v for k, v in settings.items() if v is not None and not _CREDENTIAL.search(k)}
        return cls(agent, task, digest(kept), kept)


def differences_of(setups: Collection[Setup]) -> dict[Setup, Row]:
    """For each, the fewest settings that tell its agent's runs of one task apart."""
    by_agent = grouped((setup.agent, setup) for setup in setups)
    keys = {agent: _telling_keys(alike) for agent, alike in by_agent.items()}
    return {s: {k: s.settings[k] for k in keys[s.agent] if k in s.settings} for s in setups}


def agent_names(differences: dict[Setup, Row]) -> dict[Setup, str]:
    """Such as "gpt-5 (temperature=1)". A value that is too long to show is numbered."""
    numbers: dict[str, dict[str, int]] = defaultdict(dict)
    names: dict[Setup, str] = {}
    taken: dict[tuple[str, str], str] = {}
    for setup, told in differences.items():
        parts = []
        for key, text in zip(told, map(to_text, told.values()), strict=True):
            number = numbers[key].setdefault(text, len(numbers[key]) + 1)
            is_plain = len(text) <= _LONGEST_SETTING and "{" not in text
            parts.append(f"{key}={text}" if is_plain else f"{key} {number}")
        name = f"{setup.agent} ({', '.join(parts)})" if parts else setup.agent
        name = redact(name).replace("[", "(").replace("]", ")")  # [ marks a matrix's cell
        free = unused(shorten(name, 200) or "unknown", taken.values())
        names[setup] = taken.setdefault((setup.agent, digest(told)), free)
    return names


def _telling_keys(setups: list[Setup]) -> list[str]:
    def told_apart(keys: list[str]) -> int:
        return len({(s.task, digest([s.settings.get(key) for key in keys])) for s in setups})

    chosen: list[str] = []
    for key in dict.fromkeys(key for setup in setups for key in setup.settings):
        if told_apart([*chosen, key]) > told_apart(chosen):
            chosen.append(key)
    return chosen


def unused(name: str, taken: Container[str]) -> str:
    numbered = (f"{name} #{number}" for number in count(2))
    return next(free for free in chain([name], numbered) if free not in taken)


def id_of(given: Any, asked: Any) -> str:
    """An id as text. A long one, or an input that stands in for one, is cut and given a hash."""
    text: str = redact(scenario_id(given) or scenario_id(asked))
    short = shorten(text, _LONGEST_ID) if given is None or len(text) > 2 * _LONGEST_ID else text
    return text if short == text else f"{short} {digest(text)[:6]}"
