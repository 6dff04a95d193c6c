"""Serves the labelling page on 127.0.0.1. Only a form from that page can write a label."""

import secrets
from pathlib import Path
from typing import Any

from aiohttp import web
from markupsafe import Markup

from evalspec.errors import EvalspecError
from evalspec.labelling.session import Session
from evalspec.loopback import Handler, is_addressed_here
from evalspec.messages import Image, Message
from evalspec.metrics.judge import FENCED
from evalspec.report.html import TEMPLATES, environment, headers
from evalspec.report.sections.corrections import confusion_table, estimates_table, shortfall

_FOLDER = Path(__file__).with_name("templates")


class Page:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.secret = secrets.token_urlsafe()
        self.step = 0  # a form from before the latest change is about a trial no longer shown
        sheets = (TEMPLATES / "base.css", _FOLDER / "label.css")
        self.style = "".join(sheet.read_text("utf-8") for sheet in sheets)
        self.script = (_FOLDER / "keys.js").read_text("utf-8")
        self.template = environment(_FOLDER).get_template("label.html")

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard])
        application.add_routes([web.get("/", self._show), web.post("/", self._answer)])
        application.on_response_prepare.append(self._protect)
        return application

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not is_addressed_here(request):
            raise web.HTTPForbidden(text="This page answers only as 127.0.0.1 or localhost.")
        try:
            return await handler(request)
        except (EvalspecError, OSError, UnicodeError) as error:
            return self._html({"error": str(error)}, 500)

    async def _show(self, _: web.Request) -> web.Response:
        session = self.session
        if waiting := session.waiting:
            shown = session.shown(waiting[0])
            return self._html({"trial": shown, **_asked(shown["request"])})
        found = session.calibration
        tables = [estimates_table(found, session.scoring.pairs), confusion_table(found)]
        return self._html({"tables": tables, "shortfall": shortfall(found)})

    async def _answer(self, request: web.Request) -> web.Response:
        own = f"http://{request.host}"
        if request.headers.get("Origin", own) != own:
            raise web.HTTPForbidden(text="Labels are taken only from the labelling page.")
        form, session = await request.post(), self.session
        if not secrets.compare_digest(ascii(form.get("secret")), ascii(self.secret)):
            raise web.HTTPForbidden(
                text="This page is from an earlier `evalspec label`. Reload it."
            )
        scores = {choice.key: choice.score for choice in session.choices}
        if (key := str(form.get("key"))) not in (*scores, "u"):
            raise web.HTTPBadRequest(text="There is no such key.")
        if form.get("step") == str(self.step):
            if key == "u":
                session.undo()
            elif waiting := session.waiting:
                session.label(waiting[0], scores[key])
            self.step += 1
        raise web.HTTPSeeOther("/")

    def _html(self, shown: dict[str, Any], status: int = 200) -> web.Response:
        own = {"style": Markup(self.style), "script": Markup(self.script)}
        text = self.template.render(session=self.session, page=self, **own, **shown)
        return web.Response(status=status, text=text, content_type="text/html")

    async def _protect(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(headers(self.style, self.script))
        response.headers["Referrer-Policy"] = "same-origin"  # with none, a form's Origin is "null"


def _asked(request: list[dict[str, Any]] | None) -> dict[str, Any]:
    """The judge's prompt, as pieces that are in turn its own words and the graded text."""
    message = Message.from_wire(request[-1]) if request else Message("user")
    pieces = [piece for n, piece in enumerate(FENCED.split(message.text)) if n % 3 != 1]
    return {"pieces": pieces, "images": [p.url for p in message.parts if isinstance(p, Image)]}
