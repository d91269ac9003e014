"""The way to every page but the sign-in: a session, a form that proves where it came from, and an open gate."""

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
from voicegate.web.console.bodies import read_form, text_of
from voicegate.web.console.password import stored_hash
from voicegate.web.console.rendering import render
from voicegate.web.console.sign_ins import SignIn
from voicegate.web.console.state import Console


def cookie_name(request: Request, kind: str) -> str:
    """Cookies ignore ports, and two consoles may share a host."""
    return f"{'__Host-' * request.url.is_secure}voicegate-{kind}-{request.url.port or 0}"


def go_to(path: str, **query: str) -> Response:
    return RedirectResponse(f"{path}?{urlencode(query)}" if query else path, 303)


@dataclass(frozen=True)
class Visit:
    request: Request
    console: Console
    session: SignIn
    gate: Gate
    form: FormData

    @property
    def building(self) -> Building:
        return Building(self.gate)

    def asked(self, key: str) -> str:
        return self.request.query_params.get(key, "").strip()

    def given(self, key: str) -> str:
        return text_of(self.form, key)

    def notify(self, text: str, tone: str = "good") -> None:
        self.session.notices.append((tone, text))

    def show(self, template: str, error: object = None, **values: object) -> Response:
        notices, self.session.notices = self.session.notices, []
        return self.part(template, 400 if error else 200, notices=notices, error=error and str(error), **values)

    def part(self, template: str, status: int = 200, **values: object) -> Response:
        """Leaves the notices for the next whole page."""
        frame = {
            "csrf": self.session.csrf,
            "role": self.building.role,
            "here": self.gate.settings.gate.name,
            "under_way": self.console.sittings.under_way,
        }
        return render(template, status, **frame, **values)

    def stream(self, state: Callable[[], object]) -> Response:
        """It ends with the session."""
        sessions, monitor, token = self.console.sessions, self.console.monitor, self.session.token
        return self.console.streams.of(lambda: state() if sessions.find(token, monitor.password_hash) else None)


def session_of(request: Request) -> SignIn | None:
    console: Console = request.app.state.console
    with console.open_gate() as gate:
        return console.sessions.find(request.cookies.get(cookie_name(request, "session"), ""), stored_hash(gate))


def page(
    path: str, handler: Callable[[Visit], Response], method: str = "GET", *, files: bool = False, passive: bool = False
) -> Route:
    """A `passive` request is one that a page makes by itself, and keeps no session alive."""

    def handle(request: Request, session: SignIn, form: FormData) -> Response:
        console: Console = request.app.state.console
        follow_time_zone()
        if not passive:
            console.sessions.touch(session)
        with console.open_gate() as gate:
            return handler(Visit(request, console, session, gate, form))

    async def endpoint(request: Request) -> Response:
        if (session := await run_in_threadpool(session_of, request)) is None:
            if passive:
                return Response(status_code=401)
            return go_to("/sign-in", unsaved="1") if method == "POST" and path != "/sign-out" else go_to("/sign-in")
        request.state.csrf = session.csrf
        form = await read_form(request, files) if method == "POST" else FormData()
        try:
            if method == "POST" and not hmac.compare_digest(text_of(form, "csrf").encode(), session.csrf.encode()):
                raise HTTPException(403, "That form is out of date, so nothing was changed; reload it and try again.")
            return await run_in_threadpool(handle, request, session, form)
        finally:
            await form.close()

    return Route(path, endpoint, methods=[method])
