"""These pages show all that is held on a person, who may have been removed, and erase them."""

from datetime import date

from starlette.exceptions import HTTPException
from starlette.responses import Response

from voicegate.gate.personal_data import PersonalData
from voicegate.store import records
from voicegate.store.merge import MemberRecord
from voicegate.web.console.routing import PageContext, download, page_route, redirect


def _record_of(context: PageContext, even_if_erased: bool = False) -> MemberRecord:
    record = records.by_uid(context.gate.store.database, context.query_value("id"))
    if record is None or (record.is_erased and not even_if_erased):
        raise HTTPException(404, "Nothing is held on that person.")
    return record


def _is_former(context: PageContext, record: MemberRecord) -> bool:
    """Says whether the person is neither enrolled nor waiting. If so, someone else may have their name now."""
    return record.uid not in records.people(context.gate.store.database)


def _data_of(context: PageContext, record: MemberRecord) -> PersonalData:
    return context.gate.personal_data(record.name.value, former=_is_former(context, record))


def data(context: PageContext) -> Response:
    record = _record_of(context)
    return context.show("data", held=_data_of(context, record), uid=record.uid)


def download_data(context: PageContext) -> Response:
    held = _data_of(context, _record_of(context))
    return download(held.as_text(), f"voicegate-data-{date.today()}.txt")


def confirm_erasure(context: PageContext) -> Response:
    record = _record_of(context)
    namesakes = len(context.gate.store.known_as(record.name.value, _is_former(context, record))) - 1
    return context.show("erase", name=record.name.value, uid=record.uid, namesakes=namesakes)


def erase(context: PageContext) -> Response:
    with context.console.erasing:  # After a double tap, the second request waits and then finds them erased.
        if not (record := _record_of(context, even_if_erased=True)).is_erased:
            context.gate.erase(record.name.value, former=_is_former(context, record))
    context.building.unheard(wait=True)  # The next page names any door that has not confirmed by then.
    context.notify("They are erased from this store. Earlier backups and exports still hold them.")
    return redirect("/members")


ROUTES = [
    page_route("/data", data),
    page_route("/data.txt", download_data),
    page_route("/erase", confirm_erasure),
    page_route("/erase", erase, "POST"),
]
