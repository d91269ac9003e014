"""The first page: each door's health and meters, the lockouts, and what happened last."""

from starlette.responses import Response

from voicegate.web.console.visits import Visit, go_to, page


def doors(visit: Visit) -> Response:
    return visit.show("doors", overview=visit.console.monitor.overview(visit.gate))


def overview(visit: Visit) -> Response:
    return visit.part("overview", overview=visit.console.monitor.overview(visit.gate))


def live(visit: Visit) -> Response:
    monitor = visit.console.monitor
    return visit.stream(lambda: monitor.live)


def clear_lockout(visit: Visit) -> Response:
    name = visit.given("name") or None
    visit.gate.clear_lockout(name)
    visit.notify(f"Cleared the lockout of {name}." if name else "Cleared every lockout.")
    return go_to("/")


ROUTES = [
    page("/", doors),
    page("/overview", overview, passive=True),
    page("/live", live, passive=True),
    page("/lockouts/clear", clear_lockout, "POST"),
]
