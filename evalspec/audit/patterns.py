"""Regular expressions that are compiled at their first use, since a run needs few of them."""

import re
from typing import Any, cast


class _Uncompiled:
    def __init__(self, pattern: str, flags: int) -> None:
        self._arguments = pattern, flags

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(re.compile(*self._arguments), name)
        return found


def regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """As `re.compile`. Call its methods: the functions of `re` do not take it."""
    return cast(re.Pattern[str], _Uncompiled(pattern, flags))
