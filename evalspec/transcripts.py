"""Messages as other programs write them, turned into OpenAI's chat shape.

It reads OpenAI's chat messages and Responses items, Anthropic's content blocks, Gemini's parts,
Inspect's messages, LangChain's, ShareGPT's and OpenTelemetry's.
They differ in names, and in where a tool's result goes.
"""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field

from evalspec.messages import Image, Message, Text, ToolRequest
from evalspec.values import Row, first, to_text

_ROLES = {"human": "user", "function": "tool"} | dict.fromkeys(["ai", "gpt", "model"], "assistant")
_LANGCHAIN = ("system", "human", "ai", "tool")
_SHAREGPT = ("system", "human", "user", "gpt", "assistant", "tool")
_TEXT = ("text", "input_text", "output_text", "refusal")
_REASONING = ("thinking", "reasoning", "redacted_thinking")
_CALLS = (
    "tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "server_tool_call", "function_call",
)  # fmt: skip
_RESULTS = (
    "tool_result", "tool_call_response", "server_tool_call_response", "function_call_output",
    "function_response",
)  # fmt: skip
_GEMINI = {
    "function_call": "function_call",
    "functionCall": "function_call",
    "function_response": "function_response",
    "functionResponse": "function_response",
}


def is_message(given: Any) -> bool:
    return isinstance(given, dict) and isinstance(_role(given), str)


def _role(given: Row) -> Any:
    if given.get("type") in _LANGCHAIN and "content" in given:
        return given.get("role") or given["type"]
    if given.get("from") in _SHAREGPT and "value" in given:
        return given["from"]
    return given.get("role")


def read_transcript(given: Iterable[Any]) -> list[Message]:
    """Raises ValueError for an item that is no message."""
    messages: list[Message] = []
    for number, item in enumerate(given, 1):
        if is_message(item):
            messages += _read(item)
        elif isinstance(item, dict) and "type" in item:  # the Responses API has items with no role
            for message in _read({"role": "assistant", "content": [item]}):
                joins = message.tool_calls and messages and messages[-1].role == "assistant"
                messages.append(_joined(messages.pop(), message) if joins else message)
        else:
            raise ValueError(f"message {number} has no role")
    return messages


def _joined(said: Message, asked: Message) -> Message:
    calls = said.tool_calls + asked.tool_calls
    return Message(said.role, said.parts, calls, provider_state=said.provider_state)


class _Content(Struct):
    parts: list[Text | Image] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[ToolRequest] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)

    @classmethod
    def of(cls, content: Any) -> "_Content":
        found = cls()
        if _are_blocks(content):
            for block in content:
                found._add(block)
        elif content is not None:  # anything else is data, such as what a tool returned
            found.parts.append(Text(to_text(content)))
        return found

    def _add(self, block: Row) -> None:
        if name := next((key for key in _GEMINI if block.get(key)), None):
            block = block[name] | {"type": _GEMINI[name]}
        kind = block.get("type", "reasoning" if block.get("thought") else "text")
        if kind in _TEXT:
            if (text := first(block, "text", "content", "refusal")) is not None:
                self.parts.append(Text(to_text(text)))
        elif kind in _REASONING:
            keys = ["summary"] if block.get("redacted") else ["thinking", "reasoning", "summary"]
            thought = _Content.of(first(block, *keys, "content", "text"))
            self.reasoning += [part.text for part in thought.parts if isinstance(part, Text)]
        elif kind in _CALLS:
            self.calls.append(_request(block))
            if "result" in block:  # a tool that the provider ran
                self.results.append(_result(block))
        elif kind in _RESULTS or kind.endswith("_tool_result"):
            self.results.append(_result(block))
        else:
            self.parts.append(_image(block) or Text(to_text(block.get("text") or f"[{kind}]")))


def _are_blocks(content: Any) -> bool:
    """Providers keep adding kinds of block, so one that is known vouches for its neighbours."""
    if not isinstance(content, list):
        return False
    typed = all(isinstance(item, dict) and isinstance(item.get("type"), str) for item in content)
    return all(map(_is_block, content)) or (typed and any(map(_is_block, content)))


def _is_block(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    if isinstance(kind := item.get("type"), str):
        known = kind in (*_TEXT, *_REASONING, *_CALLS, *_RESULTS, "blob", "uri", "data")
        endings = ("_tool_result", "_call", "_text", "image", "_url", "audio", "video", "file")
        return known or kind.endswith((*endings, "document"))
    given = {key for key, value in item.items() if value is not None}
    return bool(given & _GEMINI.keys()) or (
        "text" in given and len(given) <= 3 and "id" not in item
    )


def _read(given: Row) -> list[Message]:
    """A message, with a message of its own for each tool result that it holds."""
    role = _ROLES.get(role := _role(given).lower(), role)
    content = _Content.of(first(given, "content", "parts", "refusal", "value"))
    if role == "tool" and not content.results:
        return [_result(given)]
    asked = given.get("tool_calls") or filter(None, [given.get("function_call")])
    calls = (*content.calls, *map(_request, asked))
    reasoning = "\n".join(content.reasoning) or first(given, "reasoning_content", "reasoning")
    state = {"reasoning_content": reasoning} if reasoning else {}
    own = [Message(role, tuple(content.parts), calls, provider_state=state)]
    if content.results and not (content.parts or calls):
        return content.results
    return own + content.results if role == "assistant" else content.results + own


def _request(call: Row) -> ToolRequest:
    function = call.get("function") or call.get("custom")
    inner = function if isinstance(function, dict) else call
    arguments = first(inner, "arguments", "input", "args", "server_tool_call")
    name = inner.get("name") or function or "unknown"
    call_id = first(call, "call_id", "id")
    return ToolRequest(
        str(call_id or ""), str(name), to_text({} if arguments is None else arguments)
    )


def _result(block: Row) -> Message:
    keys = ("content", "result", "response", "output", "value", "server_tool_call_response")
    parts = _Content.of(first(block, *keys)).parts
    if error := block.get("error"):
        parts = [Text(to_text(error.get("message") if isinstance(error, dict) else error))]
    state = {"is_error": True} if error or block.get("is_error") else {}
    call_id = first(block, "tool_call_id", "tool_use_id", "call_id", "id")
    return Message("tool", tuple(parts), (), None if call_id is None else str(call_id), state)


def _image(block: Row) -> Image | None:
    if "image" not in block["type"] and block.get("modality") != "image":
        return None
    source = first(block, "image_url", "image", "source", "url", "uri") or block
    if isinstance(source, dict):
        data, media = first(source, "data", "content"), first(source, "media_type", "mime_type")
        source = source.get("url") or (data and f"data:{media or 'image/png'};base64,{data}")
    return Image(source) if isinstance(source, str) and source else None
