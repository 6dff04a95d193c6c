"""A reply that comes as server-sent events, for `http.stream`."""

import codecs
import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct, field

from evalspec.errors import TrialError, TrialFailed
from evalspec.spec.templates import RenderError, Scope, Template
from evalspec.values import clean, count, json_or_text, shorten, to_text

_LINE_END = re.compile(r"\r\n?|\n")


class EventParser:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._line: list[str] = []
        self._after_return = False
        self._kind = ""
        self._data: list[str] = []

    def feed(self, chunk: bytes) -> Iterator[tuple[str, str]]:
        """The type and data of each event that this completes. An empty chunk is the end."""
        decoded = self._decoder.decode(chunk, final=not chunk)
        text = decoded.removeprefix("\n") if self._after_return else decoded
        self._after_return = decoded.endswith("\r") if decoded else self._after_return
        *whole, rest = _LINE_END.split(text if chunk else f"{text}\n\n")
        for ending in whole:
            line, self._line = "".join([*self._line, ending]), []
            name, _, value = line.partition(":")
            if name == "data":
                self._data.append(value.removeprefix(" "))
            elif name == "event":
                self._kind = value.strip()
            elif not line:
                if self._data:
                    yield self._kind or "message", "\n".join(self._data)
                self._kind, self._data = "", []
        self._line.append(rest)


def _is_error(data: str) -> bool:
    """Many services report one in the data, with no `event:` line."""
    event = json_or_text(data) if '"error"' in data else None
    if not isinstance(event, dict):
        return False
    return event.get("type") == "error" or (event.keys() == {"error"} and bool(event["error"]))


class StreamedReply(Struct):
    text: Template
    scope: Scope
    seconds: Callable[[], float]
    events: list[Any] = field(default_factory=list)
    first_token_s: float | None = None
    done: bool = False
    _pieces: list[str] = field(default_factory=list)
    _parser: EventParser = field(default_factory=EventParser)
    _misfit: RenderError | None = None

    def feed(self, chunk: bytes) -> bool:
        """True once the service has said that it is done."""
        for kind, data in self._parser.feed(chunk):
            self.done = self.done or data.strip() == "[DONE]"
            if kind == "error" or _is_error(data):
                raise TrialFailed(f"the service sent an error: {shorten(data, 300)}")
            if not self.done:
                self._add(kind, data)
        return self.done

    def _add(self, kind: str, data: str) -> None:
        # A bare word such as "null" or " 42" is a piece of text.
        event = json_or_text(data) if data.lstrip().startswith(("{", "[")) else data
        self.events.append(event := event if isinstance(event, dict | list) else data)
        try:
            piece = self.text.render({**self.scope, "event": event, "event_type": kind})
        except RenderError as fault:  # most streams mix events of several shapes
            self._misfit = self._misfit or fault
            return
        self._pieces.append("" if piece is None else to_text(piece))
        if self._pieces[-1] and self.first_token_s is None:
            self.first_token_s = self.seconds()

    def whole(self) -> str:
        self.feed(b"")
        if not self.events and not self.done:
            raise TrialError(
                "the reply holds no server-sent events; remove `stream`, or ask for one"
            )
        if self._misfit and not self._pieces:
            first = shorten(to_text(self.events[0]), 100)
            seen = f"{count(len(self.events), 'event')}, such as {first}"
            raise TrialFailed(f"`stream.text` fits none of the {seen}: {self._misfit}")
        return str(clean("".join(self._pieces)))
