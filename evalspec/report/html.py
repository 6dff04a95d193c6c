"""The templates that the saved report and the viewer share, and what they may call.

Pages hold no script. The one style sheet is inline, and the policy admits it by its hash.
"""

import base64
import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from evalspec.report import charts, figures, findings, sentences
from evalspec.report.abridge import abridge
from evalspec.report.headline import verdict_of
from evalspec.report.scorecard import total_cost, total_tokens
from evalspec.values import count, printable, shorten, tidy, to_text

TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class Links:
    """The viewer's addresses. A report on its own has no `run_id` here, and so no links."""

    run_id: str | None = None

    def run(self, page: str = "", **query: Any) -> str:
        if self.run_id is None:
            return ""
        return address(f"/runs/{quote(self.run_id)}{page and '/'}{page}", **query)

    def trial(self, trial_id: str, node: str = "") -> str:
        return f"/trials/{quote(trial_id, '')}{node and '/'}{node}" if self.run_id else ""


def address(path: str, **query: Any) -> str:
    given = urlencode({key: value for key, value in query.items() if value is not None})
    return f"{path}?{given}" if given else path


def gist(value: Any, width: int) -> str:
    """Any value as one line, without the punctuation of JSON."""

    def plain(inner: Any) -> str:
        if isinstance(inner, dict):
            return " · ".join(f"{key}: {plain(each)}" for key, each in inner.items() if each != "")
        if isinstance(inner, list) and inner:
            return ", ".join(map(plain, inner))
        return to_text(tidy(inner))

    return shorten(plain(value), width)


def _as_text(value: Any) -> Any:
    """Control characters are spelt out, so that none can hide or reorder what is around it."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return printable(value.replace("\r\n", "\n")) if is_text else value


@cache
def _style() -> str:
    return "".join(path.read_text("ascii") for path in sorted(TEMPLATES.glob("*.css")))


def _admitted(kind: str, text: str) -> str:
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    return f"{kind}-src 'sha256-{digest}'"


def _policy(style: str) -> str:
    own = _admitted("style", style)
    return f"default-src 'none'; {own}; img-src data:; base-uri 'none'; form-action 'self'"


def headers(style: str = "", script: str = "") -> dict[str, str]:
    """For every response of a server, whose pages may have a style and a script of their own."""
    scripts = f"; {_admitted('script', script)}" if script else ""
    return {
        "Content-Security-Policy": f"{_policy(style or _style())}{scripts}; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Cache-Control": "no-store",
    }


def environment(*folders: Path) -> Environment:
    templates = Environment(
        loader=FileSystemLoader([*folders, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {each.__name__: each for each in (verdict_of, total_cost, total_tokens)}
    templates.globals |= {"address": address, "axis_over": charts.Axis.over}
    templates.globals |= {"style": Markup(_style()), "policy": _policy(_style())}
    templates.globals |= {"f": figures, "sentences": sentences, "audit": findings, "count": count}
    templates.tests["matching"] = lambda text, pattern: bool(re.search(pattern, text))
    templates.filters |= {
        "gist": gist,
        "as_text": to_text,
        "tidy": tidy,
        "abridge": abridge,
        "as_json": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
        "split_at": lambda text, pattern, most=0: re.split(pattern, text, maxsplit=most),
    }
    return templates
