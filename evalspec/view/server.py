"""Serves the pages on 127.0.0.1, opening the store for one request at a time."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from aiohttp import web

from evalspec.errors import EvalspecError
from evalspec.loopback import Handler, is_addressed_here, listen
from evalspec.report.html import Links, environment, headers
from evalspec.store.database import Store
from evalspec.store.schema import StoreError
from evalspec.view import differences, findings, pages, trials
from evalspec.view.visit import BadAddress, Memory, Shown, Visit

ROUTES: dict[str, Callable[..., Shown]] = {
    "/": pages.runs,
    "/history": pages.history,
    "/runs/{wanted}": pages.run,
    "/runs/{wanted}/scenarios": trials.scenarios,
    "/runs/{wanted}/scenario": trials.scenario,
    "/runs/{wanted}/trials": trials.trials,
    "/runs/{wanted}/findings/{number}": findings.finding,
    "/runs/{wanted}/spec": pages.spec,
    "/trials/{trial_id}": trials.trial,
    "/trials/{trial_id}/raw": trials.raw,
    "/trials/{trial_id}/{key}": trials.node,
    "/diff": differences.difference,
}


class Viewer:
    def __init__(self, store: Store) -> None:
        self.store, self.memory = store, Memory()
        self.templates = environment(Path(__file__).with_name("templates"))
        self.templates.globals |= {"store": str(store.path), "to": Links()}
        for name in self.templates.list_templates(["html"]):  # so that no first visit waits
            self.templates.get_template(name)
        # One thread: a process that opens the file twice at once is in its own way.
        self.thread = ThreadPoolExecutor(1)

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard])
        application.add_routes(web.get(path, self._handler(page)) for path, page in ROUTES.items())
        application.on_response_prepare.append(_protect)
        return application

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not is_addressed_here(request):
            return web.Response(
                status=403, text="The viewer answers only as 127.0.0.1 or localhost."
            )
        try:
            return await handler(request)
        except web.HTTPNotFound:
            return self._error_page(404, "there is no such page")
        except EvalspecError as error:
            status = {BadAddress: 400, StoreError: 503}.get(type(error), 404)
            return self._error_page(status, str(error))

    def _handler(self, page: Callable[..., Shown]) -> Handler:
        def respond(request: web.Request) -> web.Response:
            with self.store.reader() as db:
                visit = Visit(db, dict(request.query), self.memory)
                template, shown = page(visit, **request.match_info)
            return self._html(template, shown | {"path": request.path, "query": visit.query})

        async def handle(request: web.Request) -> web.Response:
            return await asyncio.wrap_future(self.thread.submit(respond, request))

        return handle

    def _error_page(self, status: int, message: str) -> web.Response:
        return self._html("error.html", {"status": status, "message": message}, status)

    def _html(self, template: str, shown: dict[str, Any], status: int = 200) -> web.Response:
        text = self.templates.get_template(template).render(shown)
        return web.Response(status=status, text=text, content_type="text/html")


async def _protect(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(headers())


async def serve(store: Store, port: int, announce: Callable[[str], None]) -> None:
    """Until the process is interrupted or told to end."""
    with store.reader():  # a file that is no store is an error now, and not on every page
        pass
    await listen(Viewer(store).application(), port, announce)
