"""Where a local model's files are: in a folder, in the Hugging Face cache, or yet to download."""

import json
import logging
import sys
from contextlib import nullcontext
from pathlib import Path

from evalspec.providers.chat import ProviderError

INSTALL = 'Local models need an extra: in the evalspec clone, run pip install ".[local]"'

_REQUIRED = ["config.json", "tokenizer.json", "tokenizer_config.json"]
_OPTIONAL = ["generation_config.json", "chat_template.jinja", "chat_template.json"]
_INDEX = "model.safetensors.index.json"


def find_weights(name: str, folder: Path) -> Path:
    """The folder that holds the model `name`. The network is used only if files are missing."""
    path = folder / Path(name).expanduser()
    if not path.is_dir():
        if is_folder_name(name):
            raise ProviderError("fatal", f"there is no folder {path}.")
        path = _from_hub(name, path)
    if missing := _missing(path):
        raise ProviderError(
            "fatal",
            f"{path} lacks {', '.join(missing)}. "
            "Use a chat model in Hugging Face's format, with safetensors weights.",
        )
    return path


def is_folder_name(name: str) -> bool:
    """Whether it cannot be an id on the hub."""
    return name.startswith((".", "~")) or Path(name).is_absolute() or name.count("/") > 1


def _missing(path: Path) -> list[str]:
    weights = ["model.safetensors"]
    if (path / _INDEX).is_file():
        weights = _shards(path / _INDEX)
    elif any(path.glob("model-*.safetensors")):
        weights = [_INDEX]
    return [file for file in _REQUIRED + weights if not (path / file).is_file()]


def _shards(index: Path) -> list[str]:
    return sorted(set(json.loads(index.read_bytes())["weight_map"].values()))


def _from_hub(name: str, tried: Path) -> Path:
    try:
        from huggingface_hub import try_to_load_from_cache
    except ImportError as error:
        raise ProviderError("fatal", f"{error}. {INSTALL}") from error
    try:
        config = try_to_load_from_cache(name, "config.json")
        if isinstance(config, str) and not _missing(Path(config).parent):
            return Path(config).parent
        return _download(name)
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        cause = str(error).strip().partition("\n")[0]
        raise ProviderError(
            "fatal",
            f"there is no folder {tried}, and the download from Hugging Face failed ({cause}). "
            "Check the id and the network; a gated model also needs HF_TOKEN.",
        ) from error


def _download(name: str) -> Path:
    """File by file and by name, since a mirror of the hub may serve files but no listing."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    def fetch(file: str) -> Path:
        return Path(hf_hub_download(name, file))

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    # A download can take minutes: a person should see it move, and a log should not fill up.
    with nullcontext() if sys.stderr.isatty() else disable_progress_bars():
        folder = fetch("config.json").parent
        for file in _REQUIRED[1:] + _OPTIONAL:
            fetch_if_there(name, file)
        if _missing(folder)[:1] in (["tokenizer.json"], ["tokenizer_config.json"]):
            return folder  # its weights would be of no use
        # Weights come last, so that an interrupted download is never taken for a whole one.
        if not fetch_if_there(name, "model.safetensors") and (
            index := fetch_if_there(name, _INDEX)
        ):
            for shard in _shards(index):
                fetch(shard)
        return folder


def fetch_if_there(name: str, file: str) -> Path | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        return Path(hf_hub_download(name, file))
    except EntryNotFoundError as error:  # a mirror's bare 404 is only the cause of one
        response = getattr(error, "response", getattr(error.__cause__, "response", None))
        if response is None or response.status_code != 404:
            raise
        return None
