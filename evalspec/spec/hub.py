"""Data files on the Hugging Face hub, through its own client and cache."""

import logging
import re
from pathlib import Path
from typing import Any

from evalspec.errors import Location, SpecError
from evalspec.spec.data_file import MAX_DATA_BYTES

_COMMIT = re.compile("[0-9a-f]{40}")
_FORM = "write it as hf://datasets/OWNER/NAME@REV/PATH"


def download(url: str) -> Path:
    """The file in the cache. For one that is pinned to a commit, the hub is asked only once."""
    from huggingface_hub import errors, hf_hub_download, parse_hf_uri
    from huggingface_hub import try_to_load_from_cache as cached
    from huggingface_hub.utils.tqdm import disable_progress_bars

    where = Location(url)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        uri = parse_hf_uri(url)
        if uri.type != "dataset" or not uri.path_in_repo:
            raise SpecError.at(where, f"names no file of a data set; {_FORM}")
        file: dict[str, Any] = {"repo_id": uri.id, "filename": uri.path_in_repo}
        file |= {"repo_type": "dataset", "revision": uri.revision}
        if _COMMIT.fullmatch(uri.revision or "") and isinstance(path := cached(**file), str):
            return Path(path)
        if (hf_hub_download(**file, dry_run=True).file_size or 0) > MAX_DATA_BYTES:
            raise SpecError.at(where, f"is over the limit of {MAX_DATA_BYTES // 10**6:,} MB")
        with disable_progress_bars():
            return Path(hf_hub_download(**file))
    except SpecError:
        raise
    except errors.HfUriError:
        cause = _FORM
    except errors.RepositoryNotFoundError:  # gated ones too
        cause = "the data set does not exist, or it is private or gated and needs HF_TOKEN"
    except errors.RevisionNotFoundError:
        cause = "the data set has no such revision"
    except errors.RemoteEntryNotFoundError:
        cause = "the data set has no such file"
    except errors.LocalEntryNotFoundError:
        cause = "the hub cannot be reached, and the file is not in its cache"
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        cause = str(error).strip().partition("\n")[0]
    raise SpecError.at(where, f"cannot be fetched: {cause}")
