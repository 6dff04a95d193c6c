"""Cache keys. A reply is reused for the same request, to the same model, at the same place."""

import hashlib
from collections import Counter
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from evalspec.messages import Message
from evalspec.spec.declarations import Spec
from evalspec.spec.variables import without_secrets
from evalspec.trace import Position, Trial
from evalspec.values import digest, to_bytes


class Keys:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def of(self, trial: Trial, at: Position, what: Any) -> list[str]:
        """The reply is stored under all of these, and looked for in this order."""
        call = digest([self.spec.name, trial.label, trial.repeat, _place(at), _whole(what)])
        names = [self._contents.get(trial.scenario_id), f"id {trial.scenario_id}"]
        return [digest(f"{call} {name}") for name in names if name]

    def format_1(self, trial: Trial, at: Position, what: Any) -> str:
        """The key under which the first release stored it."""
        identity = [trial.label, trial.scenario_id, trial.repeat]
        return digest([self.spec.name, identity, _place(at), what])

    @cached_property
    def _contents(self) -> dict[str, str]:
        """Rows without ids are numbered, and deleting one renumbers the rest. So they are also
        known by what they hold, and equal ones by their order."""
        rows, id_field = self.spec.scenarios.rows, self.spec.scenarios.id_field
        if not all(key.isdecimal() and row.get(id_field) == key for key, row in rows.items()):
            return {}
        contents, seen = {}, Counter[str]()
        for key, row in rows.items():
            seen[content := digest(row | {id_field: None})[:16]] += 1
            contents[key] = f"{content} {seen[content]}"
        return contents


def _place(at: Position) -> list[Any]:
    return [at.purpose, at.path, at.attempt, at.turn, at.sample]


def _whole(value: Any) -> Any:
    """0.0 asks the same as 0."""
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_whole, value)]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def lasting(identity: list[str]) -> list[str]:
    """A model and its address, without the closing slash and the credentials, which may change."""
    model, address = identity
    try:
        url = urlsplit(address)
    except ValueError:
        return identity
    url = url._replace(netloc=url.netloc.rpartition("@")[2], path=url.path.rstrip("/"))
    return [model, without_secrets(url.geturl(), "url")]


class Thread:
    """The messages of one conversation, hashed as they come, so that a long loop stays linear."""

    def __init__(self) -> None:
        self.id = ""
        self.turn = 0
        self.messages: list[Message] = []
        self._hash = hashlib.blake2b(digest_size=16)

    def continues(self, messages: list[Message], turn: int) -> bool:
        return turn == self.turn + 1 and messages[: len(self.messages)] == self.messages

    def extend(self, messages: list[Message], turn: int) -> tuple[list[Message], str]:
        """Those that are new, and the hash of all."""
        new = messages[len(self.messages) :]
        self.messages, self.turn = messages, turn
        for message in new:
            self._hash.update(to_bytes(message.to_wire()))
        return new, self._hash.hexdigest()
