"""This page shows the audit log with its filters, and offers it as CSV."""

from datetime import date
from urllib.parse import urlencode

from starlette.responses import Response

from voicegate.errors import Fault, VoicegateError
from voicegate.gate.log import as_csv
from voicegate.store.audit import Entry
from voicegate.web.console.routing import PageContext, page_route

PAGE_LENGTH = 100
"""A page has this many entries, which was chosen to keep it quick to load on a phone."""
_MAX_PAGE_NUMBER = 999
"""A page reads all the newer entries too, so this bounds the work of one request. The CSV has no such limit."""
_FILTERS = ("name", "nearest", "since", "until", "outcome", "reason", "door")


def _filters(context: PageContext) -> dict[str, str]:
    return {key: context.query_value(key) for key in _FILTERS if context.query_value(key)}


def _entries(context: PageContext, last: int | None = None) -> list[Entry]:
    return context.gate.log(**_filters(context), last=last)


def log(context: PageContext) -> Response:
    """Shows one page of the log, newest first. A filter that cannot be understood is shown as an error."""
    # Anything but a page number in range gives the first page.
    number = next((each for each in range(1, _MAX_PAGE_NUMBER + 1) if str(each) == context.query_value("page")), 1)
    entries, problem = [], None
    try:
        # One more entry is fetched than is shown, to learn whether there is an older page.
        entries = _entries(context, number * PAGE_LENGTH + 1)[::-1][(number - 1) * PAGE_LENGTH :]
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
        names=[member.name for member in context.gate.members()],
        doors={name: name for name in context.building.door_names()},
    )


def download(context: PageContext) -> Response:
    """Returns every entry that fits the filters, as a CSV file."""
    text = as_csv(_entries(context)).encode("utf-8-sig")  # Excel garbles names without a byte order mark.
    saved_as = f'attachment; filename="voicegate-log-{date.today()}.csv"'
    return Response(text, media_type="text/csv", headers={"Content-Disposition": saved_as})


ROUTES = [page_route("/log", log), page_route("/log.csv", download)]
