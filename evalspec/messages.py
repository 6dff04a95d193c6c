"""The turns of a conversation, and their shape on the wire, which is OpenAI's."""

from typing import Any

from msgspec import Struct, field

from evalspec.values import Row, json_or_text, shorten, to_text

ROLES = ("system", "developer", "user", "assistant", "tool")


class Text(Struct, frozen=True):
    text: str
    provider_state: Row = field(default_factory=dict)


class Image(Struct, frozen=True):
    url: str  # often a data: URL
    detail: str | None = None


class ToolRequest(Struct, frozen=True):
    """A tool call as a model asks for it."""

    id: str
    name: str
    arguments: str  # as the model wrote them, which need not be JSON
    provider_state: Row = field(default_factory=dict)

    @property
    def parsed(self) -> Any:
        """The arguments as a mapping, or their text if they are not one."""
        arguments = json_or_text(self.arguments)
        return arguments if isinstance(arguments, dict) else self.arguments

    @classmethod
    def from_wire(cls, call: Row) -> "ToolRequest":
        function, rest = call["function"], _without(call, "id", "type", "function")
        arguments = to_text(function.get("arguments") or "{}")
        return cls(str(call.get("id") or ""), str(function["name"]), arguments, rest)

    def to_wire(self) -> Row:
        function = {"name": self.name, "arguments": self.arguments}
        return {"id": self.id, "type": "function", "function": function, **self.provider_state}


class Message(Struct, frozen=True):
    """One turn of a conversation."""

    role: str
    parts: tuple[Text | Image, ...] = ()
    tool_calls: tuple[ToolRequest, ...] = ()
    tool_call_id: str | None = None
    provider_state: Row = field(default_factory=dict)  # such as signed reasoning; sent back as is

    @classmethod
    def of(cls, role: str, text: str | None, **rest: Any) -> "Message":
        return cls(role, () if text is None else (Text(text),), **rest)

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Text)])

    @classmethod
    def from_wire(cls, message: Row) -> "Message":
        """Raises LookupError, TypeError or AttributeError for what is no message."""
        return cls(
            message["role"],
            _parts(message.get("content")),
            tuple(map(ToolRequest.from_wire, message.get("tool_calls") or ())),
            message.get("tool_call_id"),
            _without(message, "role", "content", "tool_calls", "tool_call_id"),
        )

    def to_wire(self) -> Row:
        message: Row = {"role": self.role, "content": _wire_content(self.parts)}
        if self.tool_calls:
            message["tool_calls"] = [call.to_wire() for call in self.tool_calls]
        if self.tool_call_id is not None:
            message["tool_call_id"] = self.tool_call_id
        return message | self.provider_state


def _parts(content: Any) -> tuple[Text | Image, ...]:
    """Content that is no list of text and image parts is data, and becomes its JSON."""
    if content is None:
        return ()
    if not (isinstance(content, list) and content and all(map(_is_part, content))):
        return (Text(to_text(content)),)
    return tuple(map(_part, content))


def _is_part(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in ("text", "image_url")


def _part(part: Row) -> Text | Image:
    if part["type"] == "text":
        return Text(to_text(part["text"]), _without(part, "type", "text"))
    image = part["image_url"]
    return Image(image) if isinstance(image, str) else Image(image["url"], image.get("detail"))


def _wire_content(parts: tuple[Text | Image, ...]) -> Any:
    """Plain text, unless that would lose something."""
    text = ""
    for part in parts:
        if isinstance(part, Image) or part.provider_state:
            return [*map(_wire_part, parts)]
        text += part.text
    return text if parts else None


def _wire_part(part: Text | Image) -> Row:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text, **part.provider_state}
    detail = {"detail": part.detail} if part.detail else {}
    return {"type": "image_url", "image_url": {"url": part.url, **detail}}


def _without(row: Row, *keys: str) -> Row:
    return {key: value for key, value in row.items() if key not in keys}


def read_messages(given: Any) -> list[Message]:
    """From a template or a file. The ValueError says what was needed."""
    messages = []
    item: Any
    for item in given if isinstance(given, list) else [None]:
        try:
            if item["role"] not in ROLES or not item.keys() & {"content", "tool_calls"}:
                raise KeyError
            messages.append(Message.from_wire(item))
        except (LookupError, TypeError, AttributeError):
            raise ValueError(
                "needs a list of {role, content}, each role being system, user, assistant or "
                f"tool, not {shorten(to_text(item if isinstance(given, list) else given), 80)}"
            ) from None
    return messages


def without_bookkeeping(messages: list[Message]) -> list[Message]:
    """Less fields such as a log's timestamps, which a provider may refuse.

    Where tools answered, the model's turns and the results stay whole: providers want their own
    fields back. Without the results they would refuse the calls, and a turn with no content.
    """
    kept = ("assistant", "tool") if any(message.role == "tool" for message in messages) else ()
    return [m if m.role in kept else Message(m.role, m.parts or (Text("null"),)) for m in messages]
