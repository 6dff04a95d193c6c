"""The scripted model on loopback, and the questions that it is asked.

`plain` knows every other capital. `bold` knows all but each sixth, and writes most in bold.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CAPITALS = {
    "France": "Paris", "Peru": "Lima", "Kenya": "Nairobi", "Japan": "Tokyo", "Norway": "Oslo",
    "Canada": "Ottawa", "Egypt": "Cairo", "Cuba": "Havana", "Spain": "Madrid", "Ghana": "Accra",
    "Nepal": "Kathmandu", "Turkey": "Ankara", "Italy": "Rome", "Poland": "Warsaw",
    "Chile": "Santiago", "Jordan": "Amman", "Ireland": "Dublin", "Australia": "Canberra",
    "Finland": "Helsinki", "Senegal": "Dakar", "Vietnam": "Hanoi", "Austria": "Vienna",
    "Ecuador": "Quito", "Morocco": "Rabat",
}  # fmt: skip
WRONG = ("Springfield", "Gotham", "Metropolis", "Riverdale", "Bedrock")


def question(country):
    return f"What is the capital of {country}?"


def weather(city: str) -> str:
    """The weather in a city."""
    return f"It is 18 degrees in {city}."


def _capital(model, text):
    number, country = next((n, c) for n, c in enumerate(CAPITALS) if f"of {c}?" in text)
    if "bold" not in model:
        return WRONG[number % 5] if number % 2 else CAPITALS[country]
    city = WRONG[number % 3] if number % 6 == 5 else CAPITALS[country]
    return city if number % 4 == 0 else f"**{city}**"


def _reply(model, messages):
    """Text, or the city whose weather to look up."""
    asked = json.dumps([m["content"] for m in messages if m["role"] == "user"])
    if "GRADE" in asked:
        return "It agrees.\nGRADE: C", None
    if "rubric" in json.dumps(messages).lower():
        return json.dumps({"reason": "It is brief.", "pass": True, "score": 0.75}), None
    if "weather" not in asked:
        return _capital(model, asked), None
    if "for ever" not in asked and any(m["role"] == "assistant" for m in messages):
        return "It is mild there today.", None
    return None, next((c for c in CAPITALS.values() if c in asked), "Atlantis")


def _chat(request):
    if "Narnia" in json.dumps(request["messages"]):
        return 400, {"error": {"message": "There is no such country.", "type": "invalid_request"}}
    text, city = _reply(request["model"], request["messages"])
    message = {"role": "assistant", "content": text}
    if city:
        function = {"name": "weather", "arguments": json.dumps({"city": city})}
        call_id = f"call_{len(request['messages'])}"
        message["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
    sent, back = len(json.dumps(request["messages"])) // 4, len(text or city)
    usage = {"prompt_tokens": sent, "completion_tokens": back, "total_tokens": sent + back}
    return 200, {
        "id": "scripted",
        "object": "chat.completion",
        "created": 1,
        "model": request["model"],
        "choices": [
            {"index": 0, "message": message, "finish_reason": "tool_calls" if city else "stop"}
        ],
        "usage": usage | {"prompt_tokens_details": {"cached_tokens": 3}},
    }


def _anthropic(request):
    text, city = _reply(request["model"], request["messages"])
    content = [{"type": "thinking", "thinking": "Let me see.", "signature": "c2lnbmVk"}]
    content.append({"type": "text", "text": text or "I will look it up."})
    if city:
        content.append({"type": "tool_use", "id": "t1", "name": "weather", "input": {"city": city}})
    return 200, {
        "id": "scripted",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": content,
        "stop_reason": "tool_use" if city else "end_turn",
        "usage": {"input_tokens": 20, "output_tokens": 7, "cache_read_input_tokens": 3},
    }


def _log_likelihoods(request):
    """A token is a character. Text that ends in the model's own answer is the likelier."""
    prompts = request["prompt"]
    choices = []
    for index, prompt in enumerate([prompts] if isinstance(prompts, str) else prompts):
        text = prompt if isinstance(prompt, str) else "".join(map(chr, prompt))
        each = -0.125 if text.endswith(_capital(request["model"], text).strip("*")) else -1.0
        logprobs = [each] * (len(text) + 1)
        top = [{"best": -0.125}] * len(logprobs)
        choices.append(
            {"index": index, "logprobs": {"token_logprobs": logprobs, "top_logprobs": top}}
        )
    return 200, {"choices": choices}


_ROUTES = {
    "/v1/chat/completions": _chat,
    "/v1/messages": _anthropic,
    "/v1/completions": _log_likelihoods,
    "/tokenizer_info": lambda _: (200, {"eos_token": "\n"}),
    "/tokenize": lambda request: (200, {"tokens": [*map(ord, request["prompt"])]}),
    "/detokenize": lambda request: (200, {"prompt": "".join(map(chr, request["tokens"]))}),
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        status, reply = _ROUTES[self.path](json.loads(body or "{}"))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@contextmanager
def serve():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
