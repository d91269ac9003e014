"""These pages sign the owner in and out."""

import math
from contextlib import suppress

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from voicegate.errors import Fault
from voicegate.gate.gate import Gate
from voicegate.store import audit
from voicegate.web.console.forms import read_form, text_of
from voicegate.web.console.password import stored_hash, verify_password
from voicegate.web.console.rendering import render
from voicegate.web.console.routing import PageContext, cookie_name, page_route, redirect, session_of
from voicegate.web.console.state import Console
from voicegate.web.console.throttle import FREE_FAILURES, browser_cookie, is_known_browser
from voicegate.web.wording import spoken_duration

_BROWSER_COOKIE_SECONDS = 365 * 86_400
"""A browser stays known to the throttle for a year, since an owner may seldom sign in."""
_UNSAVED = ("warn", "You had been signed out, so nothing was changed. Sign in and do it again.")


def show_form(request: Request) -> Response:
    """Asks for the password, unless the browser is already signed in."""
    if session_of(request):
        return redirect("/")
    return render("sign_in", notices=[_UNSAVED] if "unsaved" in request.query_params else [])


async def sign_in(request: Request) -> Response:
    """Checks the posted password in a worker thread, because hashing it would block the event loop."""
    return await run_in_threadpool(
        _check_password, request, text_of(await read_form(request, takes_files=False), "password")
    )


def _check_password(request: Request, password: str) -> Response:
    """Opens a session and sets its cookies, if the throttle allows a try and the password is right."""
    console: Console = request.app.state.console
    address = request.client.host if request.client else "unknown"
    with console.open_gate() as gate:
        hashed, cookie = stored_hash(gate), request.cookies.get(cookie_name(request, "browser"), "")
        known = is_known_browser(cookie, hashed)
        who = cookie if known else address
        if wait := console.throttle.begin_try(who, known, hashed):
            refusal = render("sign_in", 429, error=f"Too many wrong passwords; try again in {spoken_duration(wait)}.")
            refusal.headers["Retry-After"] = str(math.ceil(wait))
            return refusal
        if not verify_password(hashed, password):
            if console.throttle.failures(who) == FREE_FAILURES:
                _record(gate, "alert", f"wrong console passwords from {address}")
            return render("sign_in", 401, error="That is not the password.")
        console.throttle.reset(who)
        _record(gate, "change", f"signed in from {address}")
    console.monitor.password_hash = hashed
    response, secure = redirect("/"), request.url.is_secure
    for kind, value, life in (
        ("session", console.sessions.begin(hashed).token, None),
        ("browser", cookie if known else browser_cookie(hashed), _BROWSER_COOKIE_SECONDS),
    ):
        response.set_cookie(cookie_name(request, kind), value, life, secure=secure, httponly=True, samesite="lax")
    return response


def _record(gate: Gate, kind: audit.Kind, what: str) -> None:
    with suppress(Fault):  # The owner must be able to sign in when the disk is full, in order to see that it is.
        audit.record(gate.store.database, kind, None, what)


def sign_out(context: PageContext) -> Response:
    context.console.sessions.end(context.session)
    return redirect("/sign-in")


ROUTES = [
    Route("/sign-in", show_form),
    Route("/sign-in", sign_in, methods=["POST"]),
    page_route("/sign-out", sign_out, "POST"),
]
