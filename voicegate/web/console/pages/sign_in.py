"""Signing in and out."""

import math
from contextlib import suppress

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from voicegate.errors import Fault
from voicegate.gate.gate import Gate
from voicegate.store import audit
from voicegate.web.console.bodies import read_form, text_of
from voicegate.web.console.password import is_right, stored_hash
from voicegate.web.console.rendering import render
from voicegate.web.console.state import Console
from voicegate.web.console.throttle import FREE_FAILURES, browser_mark, is_known
from voicegate.web.console.visits import Visit, cookie_name, go_to, page, session_of
from voicegate.web.wording import spoken_duration

_YEAR = 365 * 86_400
_UNSAVED = ("warn", "You had been signed out, so nothing was changed. Sign in and do it again.")


def ask(request: Request) -> Response:
    if session_of(request):
        return go_to("/")
    return render("sign_in", notices=[_UNSAVED] if "unsaved" in request.query_params else [])


async def sign_in(request: Request) -> Response:
    return await run_in_threadpool(_try, request, text_of(await read_form(request, False), "password"))


def _try(request: Request, password: str) -> Response:
    console: Console = request.app.state.console
    address = request.client.host if request.client else "unknown"
    with console.open_gate() as gate:
        hashed, mark = stored_hash(gate), request.cookies.get(cookie_name(request, "browser"), "")
        known = is_known(mark, hashed)
        who = mark if known else address
        if wait := console.throttle.admit(who, known, hashed):
            refusal = render("sign_in", 429, error=f"Too many wrong passwords; try again in {spoken_duration(wait)}.")
            refusal.headers["Retry-After"] = str(math.ceil(wait))
            return refusal
        if not is_right(hashed, password):
            if console.throttle.failures(who) == FREE_FAILURES:
                _record(gate, "alert", f"wrong console passwords from {address}")
            return render("sign_in", 401, error="That is not the password.")
        console.throttle.forgive(who)
        _record(gate, "change", f"signed in from {address}")
    console.monitor.password_hash = hashed
    response, secure = go_to("/"), request.url.is_secure
    for kind, value, life in (
        ("session", console.sessions.begin(hashed).token, None),
        ("browser", mark if known else browser_mark(hashed), _YEAR),
    ):
        response.set_cookie(cookie_name(request, kind), value, life, secure=secure, httponly=True, samesite="lax")
    return response


def _record(gate: Gate, kind: audit.Kind, what: str) -> None:
    with suppress(Fault):  # a full disk must not keep the caretaker from seeing that it is full
        audit.record(gate.store.database, kind, None, what)


def sign_out(visit: Visit) -> Response:
    visit.console.sessions.end(visit.session)
    return go_to("/sign-in")


ROUTES = [Route("/sign-in", ask), Route("/sign-in", sign_in, methods=["POST"]), page("/sign-out", sign_out, "POST")]
