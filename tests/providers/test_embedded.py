import asyncio
import hashlib
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest

from evalspec.providers.chat import ProviderError, Reply, Request
from evalspec.providers.embedded import EmbeddedRoute
from evalspec.providers.weights import find_weights

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
PRELUDE = f"""
import asyncio, sys
from pathlib import Path
from evalspec.providers.chat import ProviderError
from evalspec.providers.embedded import EmbeddedRoute

def send(name={MODEL!r}, **params):
    messages = [{{"role": "user", "content": "Tell a long story."}}]
    return EmbeddedRoute(name, Path()).send({{"messages": messages, **params}})
"""


def ask(text: str = "Tell a long story.", **params: Any) -> Request:
    return {"messages": [{"role": "user", "content": text}], **params}


def shaped(schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "output", "schema": schema}}


def send(route: EmbeddedRoute, request: Request) -> Reply:
    return asyncio.run(route.send(request))


def error_of(route: EmbeddedRoute, request: Request) -> ProviderError:
    with pytest.raises(ProviderError) as caught:
        send(route, request)
    return caught.value


def python(script: str, **env: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-c", PRELUDE + script],
        env={**os.environ, **env},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=600,
    )


def model_folder(path: Path, files: list[str]) -> Path:
    path.mkdir(parents=True)
    for file in files:
        (path / file).write_text("{}")
    return path


class Hub(ThreadingHTTPServer):
    """A mirror of the hub. It serves its `files` by name, lists nothing, and says no more."""

    def __init__(self, home: Path) -> None:
        asked: list[str] = []
        self.files = files = {}

        class Files(BaseHTTPRequestHandler):
            def do_HEAD(self) -> bytes:
                asked.append(self.path)
                body = files.get(self.path.removeprefix("/acme/tiny/resolve/main/"))
                self.send_response(404 if body is None else 200)
                self.send_header("X-Repo-Commit", "a" * 40)
                self.send_header("ETag", hashlib.sha1(self.path.encode()).hexdigest())
                self.send_header("Content-Length", str(len(body or "")))
                self.end_headers()
                return (body or "").encode()

            def do_GET(self) -> None:
                self.wfile.write(self.do_HEAD())

            def log_message(self, format: str, *args: Any) -> None:
                pass

        super().__init__(("127.0.0.1", 0), Files)
        self.asked = asked
        self.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home),
            "HF_HUB_OFFLINE": "0",
        }

    def cache(self, files: list[str]) -> Path:
        repository = Path(self.env["HF_HUB_CACHE"], "models--acme--tiny")
        snapshot = model_folder(repository / "snapshots" / ("a" * 40), files)
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text(snapshot.name)
        return snapshot

    def find(self) -> subprocess.CompletedProcess[str]:
        script = "from evalspec.providers.weights import find_weights\n"
        return python(script + "print(find_weights('acme/tiny', Path()))", **self.env)


@pytest.fixture
def hub(tmp_path: Path) -> Iterator[Hub]:
    pytest.importorskip("huggingface_hub")
    with Hub(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def route() -> Iterator[EmbeddedRoute]:
    route = EmbeddedRoute(MODEL, Path())
    yield route
    asyncio.run(route.close())


def test_nothing_heavy_is_imported_before_the_first_request() -> None:
    done = python(
        "asyncio.run(EmbeddedRoute('acme/tiny', Path()).close())\n"
        "print(sys.modules.keys() & {'mistralrs', 'huggingface_hub'})"
    )
    assert done.stdout == "set()\n"


def test_a_missing_extra_is_fatal_and_names_the_install_command(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    error = error_of(EmbeddedRoute(MODEL, Path()), ask())
    assert error.kind == "fatal"
    assert 'pip install ".[local]"' in str(error)


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        (ask(seed=1), "does not take seed"),
        (ask(tools=[{"type": "function"}]), "cannot call tools"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "only text"),
    ],
)
def test_what_cannot_be_honoured_is_rejected_not_ignored(request_: Request, named: str) -> None:
    error = error_of(EmbeddedRoute("./unused", Path()), request_)
    assert error.kind == "rejected"
    assert named in str(error)


def test_a_folder_is_absolute_or_relative_to_the_spec(tmp_path: Path) -> None:
    folder = model_folder(tmp_path / "models" / "tiny", FILES)
    assert find_weights("models/tiny", tmp_path) == folder
    assert find_weights(str(folder), Path("elsewhere")) == folder


def test_a_missing_folder_is_not_looked_for_on_the_hub(tmp_path: Path) -> None:
    with pytest.raises(ProviderError) as caught:
        find_weights("./tiny", tmp_path)
    assert str(caught.value) == f"there is no folder {tmp_path / 'tiny'}."


def test_a_missing_shard_is_named(tmp_path: Path) -> None:
    folder = model_folder(tmp_path / "tiny", [*FILES[:-1], "model-1.safetensors"])
    shards = {"a": "model-1.safetensors", "b": "model-2.safetensors"}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    with pytest.raises(ProviderError, match=r"lacks model-2\.safetensors\."):
        find_weights("tiny", tmp_path)


def test_a_broken_model_is_fatal_for_every_request(tmp_path: Path) -> None:
    pytest.importorskip("mistralrs")
    model_folder(tmp_path / "tiny", FILES)
    route = EmbeddedRoute("tiny", tmp_path)
    for error in (error_of(route, ask()), error_of(route, ask())):
        assert error.kind == "fatal"
        assert str(error).startswith("Cannot load local/tiny: ")
        assert "\n" not in str(error)


def test_a_cached_model_needs_no_network(hub: Hub) -> None:
    snapshot = hub.cache(FILES)
    assert hub.find().stdout.strip() == str(snapshot)
    assert hub.asked == []


def test_an_interrupted_download_is_taken_up_again(hub: Hub) -> None:
    hub.cache(FILES[:-1])
    hub.find()
    assert any("acme/tiny" in path for path in hub.asked)


@pytest.mark.parametrize("shards", [[], ["model-1.safetensors", "model-2.safetensors"]])
def test_a_mirror_without_listings_is_enough(hub: Hub, shards: list[str]) -> None:
    hub.files.update(dict.fromkeys([*FILES[:-1], "chat_template.jinja", *(shards or FILES)], "{}"))
    if shards:
        index = {"weight_map": dict(zip("ab", shards, strict=True))}
        hub.files["model.safetensors.index.json"] = json.dumps(index)
    found = hub.find()
    assert found.stderr == ""
    assert {file.name for file in Path(found.stdout.strip()).iterdir()} == set(hub.files)


def test_an_unknown_model_is_fatal_and_says_what_to_check(hub: Hub) -> None:
    pytest.importorskip("mistralrs")
    done = python(
        "try: asyncio.run(send('acme/tiny'))\nexcept ProviderError as e: print(e.kind, e)",
        **hub.env,
    )
    assert done.stdout.startswith("fatal Cannot load local/acme/tiny")
    assert "Check the id" in done.stdout
    assert done.stderr == ""


@pytest.mark.live
def test_it_answers_and_counts_tokens(route: EmbeddedRoute) -> None:
    reply = send(route, ask("What is the capital of France?", temperature=0, max_tokens=60))
    assert "Paris" in (reply.content or "")
    assert reply.finish_reason == "stop"
    assert reply.input_tokens and reply.output_tokens


@pytest.mark.live
def test_truncation_is_reported(route: EmbeddedRoute) -> None:
    reply = send(route, ask(temperature=0, max_tokens=3))
    assert (reply.finish_reason, reply.output_tokens) == ("length", 3)


@pytest.mark.live
def test_a_stop_of_several_tokens_is_cut_off_whole(route: EmbeddedRoute) -> None:
    whole = send(route, ask(temperature=0, max_tokens=12)).content or ""
    stop = " ".join(whole.split()[3:6])
    reply = send(route, ask(temperature=0, max_tokens=12, stop=stop))
    assert (reply.content, reply.finish_reason) == (whole.partition(stop)[0], "stop")


@pytest.mark.live
def test_a_schema_is_enforced_even_with_keywords_that_no_grammar_has(route: EmbeddedRoute) -> None:
    colours = {"items": {"enum": ["red", "blue"]}, "minItems": 1, "maxItems": 1}
    schema = {
        "type": "object",
        "properties": {"colours": {"type": "array", "uniqueItems": True, **colours}},
        "required": ["colours"],
        "additionalProperties": False,
    }
    reply = send(route, ask(response_format=shaped(schema)))
    assert json.loads(reply.content or "") in ({"colours": ["red"]}, {"colours": ["blue"]})


@pytest.mark.live
def test_overflow_is_named_and_the_model_carries_on(route: EmbeddedRoute) -> None:
    assert error_of(route, ask("word " * 9000)).kind == "overflow"
    assert send(route, ask(max_tokens=1)).output_tokens == 1


@pytest.mark.live
def test_identical_requests_give_different_samples_and_waiting_is_not_latency() -> None:
    async def four_at_once() -> list[Reply]:
        cold = EmbeddedRoute(MODEL, Path())
        request = ask(temperature=1.5, max_tokens=12)
        replies = await asyncio.gather(*(cold.send(request) for _ in range(4)))
        await cold.close()
        return replies

    started = time.perf_counter()
    replies = asyncio.run(four_at_once())
    assert len({reply.content for reply in replies}) == 4
    assert 0 < sum(reply.latency_s for reply in replies) < time.perf_counter() - started


@pytest.mark.live
def test_processes_give_different_samples_and_print_nothing() -> None:
    script = "print(repr(asyncio.run(send(temperature=1.5, max_tokens=12)).content))"
    runs = [python(script) for _ in range(3)]
    assert [(run.stderr, run.stdout.count("\n")) for run in runs] == [("", 1)] * 3
    assert len({run.stdout for run in runs}) > 1


@pytest.mark.live
def test_a_cancelled_request_delays_neither_the_next_one_nor_exit() -> None:
    endless = shaped({"type": "array", "items": {"type": "integer"}, "minItems": 2000})
    done = python(f"""
import time
async def main():
    route = EmbeddedRoute({MODEL!r}, Path())
    short = {{"messages": [{{"role": "user", "content": "Count."}}], "max_tokens": 1}}
    for _ in range(2):
        await asyncio.wait_for(route.send(short), 60 if _ else None)
        long = {{**short, "max_tokens": 8000, "response_format": {endless!r}}}
        task = asyncio.create_task(route.send(long))
        await asyncio.sleep(2)
        assert task.cancel()
asyncio.run(main())
print(time.time())
""")
    assert (done.returncode, done.stderr) == (0, "")
    assert time.time() - float(done.stdout) < 10
