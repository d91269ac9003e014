"""This module stands between a request and its page: it checks the session and the CSRF token, and opens a gate.

Every page but the sign-in is reached through `page_route`.
"""

import hmac
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from voicegate.building.building import Building
from voicegate.gate.gate import Gate
from voicegate.system.clock import follow_time_zone
from voicegate.web.console.forms import read_form, text_of
from voicegate.web.console.password import stored_hash
from voicegate.web.console.rendering import render
from voicegate.web.console.sessions import ConsoleSession
from voicegate.web.console.state import Console


def cookie_name(request: Request, kind: str) -> str:
    """Returns a cookie's name. It includes the port, because cookies ignore ports and two consoles may share a host."""
    return f"{'__Host-' * request.url.is_secure}voicegate-{kind}-{request.url.port or 0}"


def redirect(path: str, **query: str) -> Response:
    """Returns a redirect that the browser follows with GET, so that a reload does not post a form again."""
    return RedirectResponse(f"{path}?{urlencode(query)}" if query else path, 303)


def download(text: str, file_name: str) -> Response:
    """Returns a CSV or text file to save. It has a byte order mark, without which Excel garbles names."""
    kind = "text/csv" if file_name.endswith(".csv") else "text/plain"
    return Response(text.encode("utf-8-sig"), 200, {"Content-Disposition": f'attachment; filename="{file_name}"'}, kind)


@dataclass(frozen=True)
class PageContext:
    """This is what a page's handler is given: a signed-in request, its form, and a gate that is open for it."""

    request: Request
    console: Console
    session: ConsoleSession
    gate: Gate
    form: FormData

    @property
    def building(self) -> Building:
        return Building(self.gate)

    def query_value(self, key: str) -> str:
        """Returns a parameter of the URL, or an empty text."""
        return self.request.query_params.get(key, "").strip()

    def form_value(self, key: str) -> str:
        """Returns a field of the posted form, or an empty text."""
        return text_of(self.form, key)

    def notify(self, text: str, style: str = "good") -> None:
        """Queues a message for the next whole page. `style` is a CSS class: good, warn or bad."""
        if (style, text) not in self.session.notices:  # A double tap would say it twice.
            self.session.notices.append((style, text))

    def show(self, template: str, error: object = None, **values: object) -> Response:
        """Renders a whole page with the queued messages. With an `error`, it shows that too, and has status 400."""
        notices, self.session.notices = self.session.notices, []
        return self.fragment(template, 400 if error else 200, notices=notices, error=error and str(error), **values)

    def fragment(self, template: str, status: int = 200, **values: object) -> Response:
        """Renders a template without the queued messages, as for a part of a page that a script fetches."""
        shared = {
            "csrf": self.session.csrf,
            "role": self.building.role,
            "here": self.gate.settings.gate.name,
            "partial_doors": self.building.doors_lacking_members(),
            "under_way": self.console.enrolments.under_way,
        }
        return render(template, status, **shared, **values)

    def stream(self, state: Callable[[], object]) -> Response:
        """Streams `state()` to the page as server-sent events, until the session ends."""
        sessions, monitor, token = self.console.sessions, self.console.monitor, self.session.token
        return self.console.streams.respond(lambda: state() if sessions.find(token, monitor.password_hash) else None)


def session_of(request: Request) -> ConsoleSession | None:
    """Returns the session that the request's cookie names, if it is still valid."""
    console: Console = request.app.state.console
    with console.open_gate() as gate:
        return console.sessions.find(request.cookies.get(cookie_name(request, "session"), ""), stored_hash(gate))


def page_route(
    path: str,
    handler: Callable[[PageContext], Response],
    method: str = "GET",
    *,
    files: bool = False,
    passive: bool = False,
) -> Route:
    """Returns a route that calls `handler` in a worker thread, for signed-in requests only.

    With `files`, the form may hold uploads. A `passive` request is one that a page makes by itself. It does not keep
    the session alive, and without a session it gets status 401 instead of the sign-in page.
    """

    def handle(request: Request, session: ConsoleSession, form: FormData) -> Response:
        console: Console = request.app.state.console
        follow_time_zone()
        if not passive:
            console.sessions.touch(session)
        with console.open_gate() as gate:
            return handler(PageContext(request, console, session, gate, form))

    async def endpoint(request: Request) -> Response:
        if (session := await run_in_threadpool(session_of, request)) is None:
            if passive:
                return Response(status_code=401)
            loses_change = method == "POST" and path != "/sign-out"
            return redirect("/sign-in", unsaved="1") if loses_change else redirect("/sign-in")
        request.state.csrf = session.csrf  # An error page needs this for its sign-out button.
        form = await read_form(request, files) if method == "POST" else FormData()
        try:
            if method == "POST" and not hmac.compare_digest(text_of(form, "csrf").encode(), session.csrf.encode()):
                raise HTTPException(403, "That form is out of date, so nothing was changed; reload it and try again.")
            response = await run_in_threadpool(handle, request, session, form)
            # A script cannot read where a redirect leads without following it, which would use up the messages.
            if response.status_code == 303 and "X-Sent-By-Script" in request.headers:
                response.status_code = 204
            return response
        finally:
            await form.close()

    return Route(path, endpoint, methods=[method])
