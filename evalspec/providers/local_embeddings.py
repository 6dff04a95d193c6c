"""`local/…` embedding models, run inside this process by ONNX Runtime."""

import asyncio
import json
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from evalspec.errors import describe
from evalspec.providers.chat import ProviderError, Reply, Request
from evalspec.providers.embeddings import reply_with, text_of
from evalspec.providers.weights import fetch_if_there, is_folder_name

_TOKENIZER, _POOLING, _WEIGHTS = "tokenizer.json", "1_Pooling/config.json", "onnx/model.onnx"
_MOST_TOKENS = 512


class LocalEmbeddings:
    """`name` is a Hugging Face id, or a model's folder, absolute or relative to `folder`."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name = name
        self._folder = folder

    async def send(self, request: Request) -> Reply:
        return await asyncio.to_thread(self._embed, text_of(request))

    async def close(self) -> None:
        pass

    def _embed(self, text: str) -> Reply:
        """A text too long for the model is taken in parts, so that none of it goes unread."""
        tokenizer, session, by_first_token = self._model
        started = time.perf_counter()
        first = tokenizer.encode(text.encode(errors="replace").decode())
        total, tokens = 0, 0
        for part in (first, *first.overflowing):
            given = {"input_ids": part.ids, "attention_mask": part.attention_mask}
            given["token_type_ids"] = part.type_ids
            inputs = {wanted.name: [given[wanted.name]] for wanted in session.get_inputs()}
            states = session.run(None, inputs)[0][0]
            pooled = states if states.ndim == 1 else states[0] if by_first_token else states.mean(0)
            total, tokens = total + pooled * len(part.ids), tokens + len(part.ids)
        return reply_with(total / tokens, tokens, time.perf_counter() - started)  # type: ignore[arg-type]

    @cached_property
    def _model(self) -> tuple[Any, Any, bool]:
        try:
            return _load(self._files())
        except Exception as error:  # each of these libraries has exceptions of its own
            cause = describe(error).partition("\n")[0]
            raise ProviderError(
                "fatal",
                f"it cannot be loaded ({cause}). Name a folder or a Hugging Face id that has "
                f"{_TOKENIZER} and {_WEIGHTS}, such as local/Xenova/all-MiniLM-L6-v2.",
            ) from None

    def _files(self) -> Path:
        """The network is used only if the model is not on this machine."""
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        path = self._folder / Path(self._name).expanduser()
        if path.is_dir() or is_folder_name(self._name):
            return path
        if not isinstance(weights := try_to_load_from_cache(self._name, _WEIGHTS), str):
            hf_hub_download(self._name, _TOKENIZER)
            fetch_if_there(self._name, _POOLING)
            weights = hf_hub_download(
                self._name, _WEIGHTS
            )  # last, since it marks the rest as there
        return Path(weights).parents[1]


def _load(path: Path) -> tuple[Any, Any, bool]:
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str((path / _TOKENIZER).read_text("utf-8"))
    tokenizer.no_padding()
    tokenizer.enable_truncation((tokenizer.truncation or {}).get("max_length", _MOST_TOKENS))
    pooling = json.loads((path / _POOLING).read_bytes()) if (path / _POOLING).exists() else {}
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(path / _WEIGHTS, providers=["CPUExecutionProvider"])
    return tokenizer, session, bool(pooling.get("pooling_mode_cls_token"))
