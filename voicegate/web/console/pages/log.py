"""This page shows the audit log with its filters, and offers it as CSV."""

from collections.abc import Iterator
from datetime import date
from typing import Any
from urllib.parse import urlencode

from starlette.responses import Response

from voicegate.errors import Fault, VoicegateError
from voicegate.gate.log import as_csv, names_like, read_log
from voicegate.store import audit
from voicegate.store.audit import Entry
from voicegate.web.console.routing import PageContext, download, page_route

PAGE_LENGTH = 100
"""A page has this many entries, which was chosen to keep it quick to load on a phone."""
_MAX_PAGE_NUMBER = 999
"""A page reads all the newer entries too, so this bounds the work of one request. The CSV has no such limit."""
_FILTERS = ("name", "nearest", "since", "until", "outcome", "reason", "door")


def _filters(context: PageContext) -> dict[str, str]:
    return {key: context.query_value(key) for key in _FILTERS if context.query_value(key)}


def _entries(context: PageContext, last: int | None = None) -> Iterator[Entry]:
    database, filters = context.gate.store.database, _filters(context)
    names: dict[str, Any] = {
        key: names_like(database, filters.pop(key)) for key in ("name", "nearest") if key in filters
    }
    return read_log(database, context.gate.settings.first_gate, **filters, **names, last=last)


def log(context: PageContext) -> Response:
    """Shows one page of the log, newest first. A filter that cannot be understood is shown as an error."""
    # Anything but a page number in range gives the first page.
    number = next((each for each in range(1, _MAX_PAGE_NUMBER + 1) if str(each) == context.query_value("page")), 1)
    entries, problem, database = [], None, context.gate.store.database
    try:
        # One more entry is fetched than is shown, to learn whether there is an older page.
        entries = [*_entries(context, number * PAGE_LENGTH + 1)][::-1][(number - 1) * PAGE_LENGTH :]
    except Fault:
        raise
    except VoicegateError as error:
        problem = error
    return context.show(
        "log",
        problem,
        entries=entries[:PAGE_LENGTH],
        has_older=len(entries) > PAGE_LENGTH and number < _MAX_PAGE_NUMBER,
        number=number,
        query_value=context.query_value,
        query=urlencode(_filters(context)),
        names=sorted({*audit.names(database), *(member.name for member in context.gate.members())}, key=str.casefold),
        doors={name: name for name in (*context.building.door_names(), *audit.other_doors(database))},
    )


def download_log(context: PageContext) -> Response:
    """Returns every entry that fits the filters, as a CSV file."""
    return download("".join(as_csv(_entries(context))), f"voicegate-log-{date.today()}.csv")


ROUTES = [page_route("/log", log), page_route("/log.csv", download_log)]
