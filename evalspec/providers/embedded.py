"""`local/…` models, run inside this process by mistralrs."""

import asyncio
import atexit
import importlib
import json
import os
import queue
import secrets
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from evalspec.providers.chat import ProviderError, Reply, Request
from evalspec.providers.replies import split_reasoning
from evalspec.providers.weights import INSTALL, find_weights

_SAMPLING = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "presence_penalty",
    "frequency_penalty",
    "repetition_penalty",
)
PARAMS = frozenset({*_SAMPLING, "max_tokens", "max_completion_tokens", "stop"})
"""The `params` of a local model. mistralrs has no way to seed a request, so `seed` is not one."""

DEFAULT_MAX_TOKENS = 1024
"""Small models often never stop, and filling the whole context takes minutes."""

_GRAMMAR_OPTIONS = {
    # With free white space, a small model can spend all its tokens on blank lines.
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    # Keywords that no grammar can enforce, such as uniqueItems, are left to validation.
    "lenient": True,
}

_MOST_SKIPPED_AT_LOAD = 128
_MOST_SKIPPED_PER_REQUEST = 2
_EXIT_GRACE_S = 3


class _Job(Struct, frozen=True):
    arguments: dict[str, Any]
    reply: Future[Reply] = field(default_factory=Future)
    abandoned: threading.Event = field(default_factory=threading.Event)


class EmbeddedRoute:
    """Answers one request at a time, on a thread that loads the model when first needed.

    `name` is a Hugging Face id, or a model's folder, absolute or relative to `folder`.
    """

    def __init__(self, name: str, folder: Path) -> None:
        self._name = name
        self._folder = folder
        self._worker: _Worker | None = None

    async def send(self, request: Request) -> Reply:
        job = _Job(_arguments(request))
        self._worker = self._worker or _Worker(_Model(self._name, self._folder))
        self._worker.jobs.put(job)
        try:
            return await asyncio.wrap_future(job.reply)
        finally:
            job.abandoned.set()

    async def close(self) -> None:
        if self._worker is not None:
            self._worker.jobs.put(None)
            self._worker = None


class _Worker:
    """The model's thread. Not an executor, which would make Ctrl-C wait for a whole reply."""

    def __init__(self, model: "_Model") -> None:
        self.jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, args=(model,), daemon=True)
        self._thread.start()
        atexit.register(self._wind_down)

    def _serve(self, model: "_Model") -> None:
        while job := self.jobs.get():
            if not job.reply.set_running_or_notify_cancel():
                continue
            try:
                job.reply.set_result(model.answer(job))
            except ProviderError as error:
                job.reply.set_exception(error)
            except BaseException as error:  # a Rust panic is not an Exception
                job.reply.set_exception(_request_error(error))

    def _wind_down(self) -> None:
        """Let the current token end: a return from Rust into a dying interpreter aborts it."""
        self.jobs.put(None)
        self._thread.join(_EXIT_GRACE_S)


class _Model:
    """A mistralrs Runner, which is not re-entrant: only one thread may use this object."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name = name
        self._folder = folder
        self._library: Any = None
        self._runner: Any = None
        self._load_failure: str | None = None

    def answer(self, job: _Job) -> Reply:
        self._load_once()
        request = self._library.ChatCompletionRequest(model="default", stream=True, **job.arguments)
        if job.arguments.get("temperature") != 0:
            self._skip_random_numbers(_MOST_SKIPPED_PER_REQUEST)
        started = time.perf_counter()
        chunks = []
        # Streaming is the only way to stop early: mistralrs ends a reply that nobody reads.
        for chunk in self._runner.send_chat_completion_request(request):
            if job.abandoned.is_set():
                break
            chunks.append(chunk)
        return _reply(chunks, time.perf_counter() - started)

    def _load_once(self) -> None:
        if self._runner is None and self._load_failure is None:
            try:
                self._load()
            except BaseException as error:
                self._load_failure = f"Cannot load local/{self._name}: {_first_line(error)}"
        if self._load_failure is not None:
            raise ProviderError("fatal", self._load_failure)

    def _load(self) -> None:
        self._library = library = _import_quietly()
        weights = find_weights(self._name, self._folder)
        which = library.Which.Plain(model_id=str(weights), dtype=library.ModelDType.F32)
        self._runner = library.Runner(which, in_situ_quant="Q8_0", token_source="none")
        self._skip_random_numbers(_MOST_SKIPPED_AT_LOAD)

    def _skip_random_numbers(self, most: int) -> None:
        """Move to a random place in the sampler's stream, by sampling tokens to throw away.

        mistralrs starts every Runner from one fixed seed and refuses another on a CPU, so each
        process would give the same "samples". A long skip at load sets processes apart. A short
        one before each request parts any two that drift back into step.
        """
        if count := secrets.randbelow(most + 1):
            request = self._library.CompletionRequest(
                prompt=".", model="default", max_tokens=count, ignore_eos=True, temperature=1.0
            )
            self._runner.send_completion_request(request)


def _import_quietly() -> Any:
    """Import mistralrs with its log off, unless RUST_LOG asks for one."""
    unset = "RUST_LOG" not in os.environ
    os.environ.setdefault("RUST_LOG", "off")
    try:
        return importlib.import_module("mistralrs")
    except ImportError as error:
        raise ProviderError("fatal", f"{error}. {INSTALL}") from error
    finally:
        # It is read once, at import; tools and agents started later should not inherit it.
        if unset:
            os.environ.pop("RUST_LOG", None)


def _arguments(request: Request) -> dict[str, Any]:
    """An OpenAI request as the arguments of a mistralrs one."""
    given = {key: value for key, value in request.items() if value is not None}
    if given.pop("tools", None):
        raise ProviderError(
            "rejected",
            "A local/ model cannot call tools. Serve the model with llama.cpp, vLLM or Ollama, "
            "and name it as openai/… with an api_base.",
        )
    if unknown := sorted(given.keys() - PARAMS - {"messages", "response_format"}):
        raise ProviderError(
            "rejected",
            f"A local/ model does not take {', '.join(unknown)}. "
            f"Its params are {', '.join(sorted(PARAMS))}.",
        )
    stop = given.get("stop")
    return {
        "messages": [_message(message) for message in given["messages"]],
        "max_tokens": given.get(
            "max_completion_tokens", given.get("max_tokens", DEFAULT_MAX_TOKENS)
        ),
        "stop_seqs": [stop] if isinstance(stop, str) else stop or None,
        **{name: given[name] for name in _SAMPLING if name in given},
        **_grammar(given.get("response_format", {})),
    }


def _message(message: dict[str, Any]) -> dict[str, str]:
    content = message.get("content") or ""
    if isinstance(content, list):
        if any(part.get("type") != "text" for part in content):
            raise ProviderError(
                "rejected",
                "A local/ model reads only text, and this message holds an image or another file. "
                "Serve a vision model with llama.cpp, vLLM or Ollama, or use a hosted one.",
            )
        content = "".join(part["text"] for part in content)
    return {"role": message["role"], "content": content}


def _grammar(response_format: dict[str, Any]) -> dict[str, str]:
    match response_format.get("type"):
        case "json_schema":
            schema = response_format["json_schema"]["schema"]
        case "json_object":
            schema = {"type": "object"}
        case _:
            return {}
    grammar = json.dumps({**schema, "x-guidance": _GRAMMAR_OPTIONS})
    return {"grammar": grammar, "grammar_type": "json_schema"}


def _reply(chunks: list[Any], latency_s: float) -> Reply:
    if not chunks or chunks[-1].choices[0].finish_reason not in ("stop", "length"):
        raise ProviderError("transient", "The local model broke off its reply.")
    deltas = [chunk.choices[0].delta for chunk in chunks]
    usage = chunks[-1].usage
    beside = "".join(delta.reasoning_content or "" for delta in deltas)
    content, before = split_reasoning("".join(delta.content or "" for delta in deltas), not beside)
    return Reply(
        content=content,
        finish_reason=chunks[-1].choices[0].finish_reason,
        input_tokens=usage.prompt_tokens if usage else None,
        output_tokens=usage.completion_tokens if usage else None,
        latency_s=latency_s,
        reasoning=beside or before,
    )


def _request_error(error: BaseException) -> ProviderError:
    message = _first_line(error)
    if "sequence length is greater than" in message:
        # What follows the comma is advice for users of mistralrs, which a spec cannot take.
        return ProviderError(
            "overflow", f"{message.split(',')[0]} tokens, the local model's context."
        )
    return ProviderError("rejected", f"The local model refused the request: {message}")


def _first_line(error: BaseException) -> str:
    """The message without the Rust backtrace that may follow it."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
