"""The `.env` file of the working folder."""

import os
from pathlib import Path

from evalspec.errors import EvalspecError
from evalspec.redaction import keep_variable


def load_env_file() -> None:
    """Set the variables that the real environment lacks. A folder so named is a virtualenv."""
    if not (path := Path(".env")).is_file():
        return
    from dotenv.main import DotEnv

    try:
        for name, value in DotEnv(path, encoding="utf-8-sig", override=False).dict().items():
            if value is not None:
                keep_variable(name, value)  # even if it loses, a tool may read the file
                os.environ.setdefault(name, value)
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else "save it as UTF-8 text"
        raise EvalspecError(f"cannot read {path.resolve()}: {why}") from None
