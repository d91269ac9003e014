"""The first page shows each door's health and meters, the lockouts, and the latest entries of the log."""

from starlette.responses import Response

from voicegate.web.console.routing import PageContext, page_route, redirect


def doors(context: PageContext) -> Response:
    return context.show("doors", overview=context.console.monitor.overview(context.gate))


def overview(context: PageContext) -> Response:
    """Returns the page's contents alone, which its script fetches when they have changed."""
    return context.fragment("overview", overview=context.console.monitor.overview(context.gate))


def live(context: PageContext) -> Response:
    """Streams the meters, and the version by which the script sees that the overview has changed."""
    monitor = context.console.monitor
    return context.stream(lambda: monitor.live)


def clear_lockout(context: PageContext) -> Response:
    """Clears the lockout of the member whom the form names, or else every lockout."""
    name = context.form_value("name") or None
    context.gate.clear_lockout(name)
    context.notify(f"Cleared the lockout of {name}." if name else "Cleared every lockout.")
    return redirect("/")


ROUTES = [
    page_route("/", doors),
    page_route("/overview", overview, passive=True),
    page_route("/live", live, passive=True),
    page_route("/lockouts/clear", clear_lockout, "POST"),
]
