"""Stand-ins for the hosted providers, which refuse what each one's documentation says it refuses.

    vendor = Anthropic(provider)  # now the loopback server's `answer`
    project.spec(models={"default": vendor.model()}, ...)
    assert vendor.refused == []

Offered tools, a stand-in reasons and calls the first with `arguments`, until it has had `turns`
results. Then it answers with `text`, a function of the request.
"""

import json
import re

from tests.provider import Raw, calling, completion

SIGNATURE = "c2lnbmVkK2J5L3RoZS9wcm92aWRlcg=="
THOUGHT = "I should use the tool.\n"


class Refused(Exception):
    def __init__(self, message, code=None, param=None):
        super().__init__(message)
        self.code, self.param = code, param


def require(holds, message, **fields):
    if not holds:
        raise Refused(message, **fields)


class Vendor:
    """A server in OpenAI's format. `hosted` is its id through litellm, `name` its own."""

    hosted = name = ""
    user_first = False

    def __init__(self, provider):
        self.provider, self.refused = provider, []
        self.text, self.arguments, self.turns = lambda request: "done", {"a": 1}, 2
        provider.answer = self

    def model(self, direct=False, **settings):
        model = f"openai/{self.name}" if direct else self.hosted
        return self.provider.model(**{"model": model, "api_key": "k", "retries": 1} | settings)

    def __call__(self, request):
        try:
            return self.serve(request)
        except Refused as refusal:
            self.refused.append(str(refusal))
            return Raw(400, self.error(refusal))

    def error(self, refusal):
        fields = {"message": str(refusal), "code": refusal.code, "param": refusal.param}
        return {"error": fields | {"type": "invalid_request_error"}}

    def serve(self, request):
        turns = [m for m in request["messages"] if m["role"] != "system"]
        if self.user_first:
            require(turns and turns[0]["role"] == "user", "The first turn must be a user's.")
        asked = [call["id"] for m in turns for call in m.get("tool_calls") or ()]
        answered = [m["tool_call_id"] for m in turns if m["role"] == "tool"]
        require(asked == answered, "Each tool call must be followed by its tool message.")
        self.check(request, [m for m in turns if m.get("tool_calls")])
        if not self.wants_tool(request, len(answered)):
            return completion(self.text(request))
        reply = calling((request["tools"][0]["function"]["name"], self.arguments))
        message = reply.body["choices"][0]["message"]
        message["tool_calls"][0]["id"] = f"call_{len(answered)}"
        self.attach(message)
        return reply

    def wants_tool(self, request, results):
        return request.get("tools") and results < self.turns

    def check(self, request, calling_turns):
        """Raise Refused."""

    def attach(self, message):
        """Add to an assistant message whatever must come back."""


def check_strict(schema):
    """jsonschemaprofiles.unitvectorylabs.com/schemas/openai, a digest of OpenAI's guide."""
    fault = "Invalid schema for response_format"
    refused = {"allOf", "oneOf", "not", "if", "dependentRequired", "uniqueItems"} & set(schema)
    require(not refused, f"{fault}: {refused} is not permitted.", param="response_format")
    properties = schema.get("properties", {})
    if schema.get("type") == "object":
        require(schema.get("additionalProperties") is False, f"{fault}: additionalProperties")
        require(set(schema.get("required", ())) == set(properties), f"{fault}: required")
    for inner in [*properties.values(), *schema.get("anyOf", ()), schema.get("items")]:
        if inner:
            check_strict(inner)


class OpenAI(Vendor):
    """openai/openai-openapi#541; GoogleChromeLabs/webmcp-tools#417 for effort left unset."""

    hosted, name = "openai/gpt-5.4", "gpt-5.4"
    reasons_by_default = False

    def serve(self, request):
        if "/responses" not in request.path:
            return super().serve(request)
        items = request["input"]
        results = sum(item.get("type") == "function_call_output" for item in items)
        if not self.wants_tool(request, results):
            return response(said({"type": "output_text", "text": self.text(request)}))
        call = {"type": "function_call", "id": f"fc_{results}", "call_id": f"call_{results}"}
        call |= {"name": request["tools"][0]["name"], "arguments": json.dumps(self.arguments)}
        thought = {"type": "reasoning", "id": f"rs_{results}", "encrypted_content": SIGNATURE}
        return response(thought | {"summary": []}, call)

    def check(self, request, calling_turns):
        require(
            "max_tokens" not in request,
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
            code="unsupported_parameter",
            param="max_tokens",
        )
        effort = request.get("reasoning_effort", "medium" if self.reasons_by_default else "none")
        require(
            effort == "none" or "tools" not in request,
            f"Function tools with reasoning_effort are not supported for {request['model']} in "
            "/v1/chat/completions. Please use /v1/responses instead.",
            param="reasoning_effort",
        )
        if described := request.get("response_format", {}).get("json_schema"):
            is_object = described["schema"].get("type") == "object"
            require(is_object, "Invalid schema for response_format: the root must be an object.")
            if described.get("strict"):
                check_strict(described["schema"])


def said(part):
    return {"type": "message", "id": "m", "role": "assistant", "content": [part]}


def response(*output, **fields):
    """A reply of OpenAI's Responses API."""
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    body = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5.4"}
    return Raw(200, body | {"status": "completed", "output": output, "usage": usage} | fields)


class Azure(OpenAI):
    """OpenAI's rules, at the paths of a deployment."""

    hosted = "azure/gpt-5.4"

    def model(self, direct=False, **settings):
        base = self.provider.url.removesuffix("/v1")
        return super().model(direct, api_base=f"{base}/openai/v1" if direct else base, **settings)


class DeepSeek(Vendor):
    """api-docs.deepseek.com/guides/thinking_mode; llm-exe/llm-exe#662."""

    hosted, name = "deepseek/deepseek-v4-pro", "deepseek-v4-pro"
    thought = THOUGHT

    def check(self, request, calling_turns):
        kind = request.get("response_format", {}).get("type")
        require(kind != "json_schema", "This response_format type is unavailable now")
        for turn in calling_turns:
            require(
                turn.get("reasoning_content") == self.thought,
                "The reasoning_content in the thinking mode must be passed back to the API.",
            )

    def attach(self, message):
        message["reasoning_content"] = self.thought


class OpenRouter(Vendor):
    """openrouter.ai/docs/use-cases/reasoning-tokens."""

    hosted, name = "openrouter/anthropic/claude-haiku-4.5", "anthropic/claude-haiku-4.5"
    details = ({"type": "reasoning.text", "text": THOUGHT, "signature": SIGNATURE, "id": None},)

    def check(self, request, calling_turns):
        for turn in calling_turns:
            require(turn.get("reasoning_details") == list(self.details), "Provider returned error")

    def attach(self, message):
        message.update(reasoning=THOUGHT, reasoning_details=list(self.details))


class Groq(Vendor):
    """It refuses the name that litellm gives to its `reasoning`: agentjido/req_llm#772."""

    hosted, name = "groq/openai/gpt-oss-120b", "openai/gpt-oss-120b"

    def check(self, request, calling_turns):
        for turn in calling_turns:
            unknown = turn.keys() - {"role", "content", "tool_calls", "reasoning"}
            require(not unknown, f"property {unknown} is unsupported")

    def attach(self, message):
        message["reasoning"] = THOUGHT


class VLLM(Vendor):
    """With a chat template that wants a user first, and opens `<think>` itself: vllm#31045."""

    hosted, name = "hosted_vllm/Qwen/Qwen3-Thinking", "Qwen/Qwen3-Thinking"
    user_first, longest = True, 4096

    def error(self, refusal):
        return {"error": {"message": str(refusal), "type": "BadRequestError", "code": 400}}

    def serve(self, request):
        length = len(json.dumps(request["messages"])) // 4
        require(
            length <= self.longest,
            f"The decoder prompt (length {length}) is longer than the maximum model length of "
            f"{self.longest}.",
        )
        reply = super().serve(request)
        message = reply.body["choices"][0]["message"]
        if "response_format" not in request:
            message["content"] = f"{THOUGHT}</think>\n\n{message['content'] or ''}"
        return reply


class Anthropic(Vendor):
    """platform.claude.com/docs/en/build-with-claude/thinking/reference/blocks. Its own format."""

    hosted = "anthropic/claude-haiku-4-5"
    thinking = (
        {"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE},
        {"type": "redacted_thinking", "data": SIGNATURE[::-1]},
    )

    def error(self, refusal):
        return {
            "type": "error",
            "error": {"type": "invalid_request_error", "message": str(refusal)},
        }

    def serve(self, request):
        turns = request["messages"]
        require(turns and turns[0]["role"] == "user", 'first message must use the "user" role')
        require("max_tokens" in request, "max_tokens: Field required")
        thinking = list(self.thinking) if "thinking" in request else []
        used = [turn["content"] for turn in turns if '"tool_use"' in json.dumps(turn)]
        for blocks in used:
            sent_back = [block for block in blocks if "thinking" in block["type"]]
            require(
                sent_back == thinking == blocks[: len(thinking)],
                "Expected `thinking` or `redacted_thinking`, but found `tool_use`.",
            )
        if not self.wants_tool(request, len(used)):
            return self.reply([*thinking, {"type": "text", "text": self.text(request)}], "end_turn")
        call = {"type": "tool_use", "id": f"toolu_{len(used)}", "input": self.arguments}
        return self.reply([*thinking, call | {"name": request["tools"][0]["name"]}], "tool_use")

    @staticmethod
    def reply(content, stop_reason, **usage):
        body = {"id": "m", "type": "message", "role": "assistant", "model": "claude-haiku-4-5"}
        usage = {"input_tokens": 10, "output_tokens": 5} | usage
        return Raw(200, body | {"content": content, "stop_reason": stop_reason, "usage": usage})


class Gemini(Vendor):
    """Its own format and OpenAI's: gitcode.com/openJiuwen/iCode/issues/248 shows the signature."""

    hosted, name = "gemini/gemini-3.5-flash", "gemini-3.5-flash"
    user_first = True
    unsigned = "Function call is missing a thought_signature in functionCall parts."

    def error(self, refusal):
        return {"error": {"code": 400, "message": str(refusal), "status": "INVALID_ARGUMENT"}}

    def check(self, request, calling_turns):
        for turn in calling_turns:
            extra = turn["tool_calls"][0].get("extra_content")
            require(extra == {"google": {"thought_signature": SIGNATURE}}, self.unsigned)

    def attach(self, message):
        message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": SIGNATURE}}

    def serve(self, request):
        if "contents" not in request:
            return super().serve(request)
        turns = request["contents"]
        require(turns and turns[0].get("role", "user") == "user", "The first turn is no user's.")
        parts = [_camel(part) for turn in turns for part in turn["parts"]]
        calls = [part for part in parts if "functionCall" in part]
        require(all(call.get("thoughtSignature") == SIGNATURE for call in calls), self.unsigned)
        if not self.wants_tool(request, len(calls)):
            return self.reply([{"text": self.text(request)}])
        name = _camel(request["tools"][0])["functionDeclarations"][0]["name"]
        call = {"name": name, "args": self.arguments}
        return self.reply([{"functionCall": call, "thoughtSignature": SIGNATURE}])

    @staticmethod
    def reply(parts, finish_reason="STOP", **usage):
        content = {"content": {"role": "model", "parts": parts}} if parts else {}
        counts = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
        candidate = content | {"finishReason": finish_reason, "index": 0}
        return Raw(200, {"candidates": [candidate], "usageMetadata": counts | usage})


def _camel(fields):
    """Google takes either spelling of a field."""
    return {re.sub("_(.)", lambda m: m[1].upper(), key): value for key, value in fields.items()}
