"""The log, with its filters."""

from datetime import date
from urllib.parse import urlencode

from starlette.responses import Response

from voicegate.errors import Fault, VoicegateError
from voicegate.gate.log import as_csv
from voicegate.store.audit import Entry
from voicegate.web.console.visits import Visit, page

PAGE_LENGTH = 100
_MOST_PAGES = 999
_FILTERS = ("name", "since", "until", "outcome", "reason", "door")


def _filters(visit: Visit) -> dict[str, str]:
    return {key: visit.asked(key) for key in _FILTERS if visit.asked(key)}


def _entries(visit: Visit, last: int | None = None) -> list[Entry]:
    return visit.gate.log(**_filters(visit), last=last)


def log(visit: Visit) -> Response:
    number = next((each for each in range(1, _MOST_PAGES + 1) if str(each) == visit.asked("page")), 1)
    entries, problem = [], None
    try:
        entries = _entries(visit, number * PAGE_LENGTH + 1)[::-1][(number - 1) * PAGE_LENGTH :]
    except Fault:
        raise
    except VoicegateError as error:
        problem = error
    return visit.show(
        "log",
        problem,
        entries=entries[:PAGE_LENGTH],
        has_older=len(entries) > PAGE_LENGTH and number < _MOST_PAGES,
        number=number,
        asked=visit.asked,
        query=urlencode(_filters(visit)),
        names=[member.name for member in visit.gate.members()],
        doors={name: name for name in visit.building.door_names()},
    )


def download(visit: Visit) -> Response:
    text = as_csv(_entries(visit)).encode("utf-8-sig")  # without the mark, Excel garbles names
    saved_as = f'attachment; filename="voicegate-log-{date.today()}.csv"'
    return Response(text, media_type="text/csv", headers={"Content-Disposition": saved_as})


ROUTES = [page("/log", log), page("/log.csv", download)]
