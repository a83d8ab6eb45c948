"""The dashboard's routes, and their access checks."""

import asyncio
import contextlib
import hmac
import time
from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import Path

import msgspec
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from truefleet.app.http_server import Listener
from truefleet.core.errors import TruefleetError, UsageError
from truefleet.records import search
from truefleet.web.actions import ActionRequest, Actions, Outcome
from truefleet.web.pages import Pages
from truefleet.web.query import Query
from truefleet.web.rendering import render

STATIC = {"/app.css": "text/css", "/review.css": "text/css", "/icon.svg": "image/svg+xml"}
STATIC |= {f"/{name}.js": "text/javascript" for name in ("app", "morph", "review", "session")}
POLL_SECONDS, LONGEST_WAIT = 0.03, 30
HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}
Endpoint = Callable[[Request], Awaitable[Response]]


async def serve(listener: Listener, cwd: Path) -> None:
    """Serve the dashboard. The page sends its URL's token with each request, as a cookie is not limited to a port."""
    pages, stopping = Pages(cwd), asyncio.Event()
    actions = Actions(pages.project)

    async def frame(request: Request) -> Response:
        if hmac.compare_digest(request.query_params.get("token", "").encode(), str(listener.token).encode()):
            return HTMLResponse(render("frame", project=pages.project), headers=HEADERS)
        return HTMLResponse(render("locked"), 401, HEADERS)

    async def static(request: Request) -> Response:
        path = request.scope["path"]
        return Response(files(__package__).joinpath("static", path[1:]).read_bytes(), 200, HEADERS, STATIC[path])

    async def wait_for_events(request: Request, query: Query) -> int:
        deadline = time.monotonic() + min(query.wait, LONGEST_WAIT)
        with contextlib.closing(search.event_counters(query.run)) as event_counters:
            while (pulse := next(event_counters)) == query.after and time.monotonic() < deadline:
                if stopping.is_set() or await request.is_disconnected():
                    break
                await asyncio.sleep(POLL_SECONDS)
        return pulse

    async def stop() -> None:
        stopping.set()
        await actions.close()

    def page(make: Callable[[Query], Awaitable[str]]) -> Endpoint:
        """Build a page's endpoint. With `after`, the response waits until the journal has newer events."""

        async def endpoint(request: Request) -> Response:
            try:
                query = msgspec.convert({**request.query_params, **request.path_params}, Query, strict=False)
                pulse = await wait_for_events(request, query)
                began = time.monotonic()
                markup = await make(query)
                pace = {"x-pulse": str(pulse), "x-took-ms": f"{1000 * (time.monotonic() - began):.0f}"}
                return HTMLResponse(markup, headers=HEADERS | pace)
            except (TruefleetError, OSError, msgspec.DecodeError) as error:
                return HTMLResponse(render("trouble", message=str(error)), 400, HEADERS)

        return endpoint

    async def act(request: Request) -> Response:
        try:
            order = msgspec.json.decode(await request.body(), type=ActionRequest)
            status, outcome = 200, await actions.do(order)
        except (TruefleetError, OSError, msgspec.DecodeError, UnicodeError) as error:
            status = 409 if isinstance(error, TruefleetError) and not isinstance(error, UsageError) else 400
            outcome = Outcome.of_error(error)
        return Response(outcome.encoded(), status, HEADERS, "application/json")

    def threaded(make: Callable[[Query], str]) -> Endpoint:
        return page(lambda query: asyncio.to_thread(make, query))

    routes = [
        Route("/", frame),
        *(Route(path, static) for path in STATIC),
        Route("/pages/inbox", threaded(pages.inbox)),
        Route("/pages/runs", threaded(pages.runs)),
        Route("/pages/runs/{run}", threaded(pages.run)),
        Route("/pages/runs/{run}/file", threaded(pages.file)),
        Route("/pages/runs/{run}/{tab}", threaded(pages.run)),
        Route("/pages/fleet", page(pages.fleet)),
        Route("/pages/knowledge", threaded(pages.knowledge)),
        Route("/pages/audit", page(pages.audit)),
        Route("/actions", act, methods=["POST"]),
    ]
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"], www_redirect=False)
    await listener.serve(Starlette(routes=routes, middleware=[hosts]), public=["/", *STATIC], on_stop=stop)
