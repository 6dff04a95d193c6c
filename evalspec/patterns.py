"""Regular expressions that are compiled at their first use, since a run needs few of them."""

import re
from typing import TYPE_CHECKING, Any


class Regex:
    """It has the methods of `re.compile(pattern, flags)`."""

    def __init__(self, pattern: str, flags: int = 0) -> None:
        self.pattern = pattern
        self._flags = flags

    if TYPE_CHECKING:
        _like = re.compile("")
        match, fullmatch, search = _like.match, _like.fullmatch, _like.search
        findall, finditer, split, sub = _like.findall, _like.finditer, _like.split, _like.sub
    else:

        def __getattr__(self, name: str) -> Any:
            found = vars(self)[name] = getattr(re.compile(self.pattern, self._flags), name)
            return found
