"""These pages take a membership sheet, show what it would change, and then store that. They also offer one to edit."""

from datetime import date

from starlette.datastructures import UploadFile
from starlette.responses import Response

from voicegate.errors import MemberError, SheetError
from voicegate.gate.sheet.plan import SheetReport
from voicegate.gate.sheet.table import LARGEST_SHEET
from voicegate.web.console.routing import PageContext, download, page_route, redirect
from voicegate.web.console.sessions import UploadedSheet
from voicegate.web.wording import counted


def _show(context: PageContext, error: MemberError | None = None, report: SheetReport | None = None) -> Response:
    bad_rows = error.rows[1:] if isinstance(error, SheetError) else []
    disable_missing = context.form_value("disable_missing")
    return context.show("sheet", error, report=report, bad_rows=bad_rows, disable_missing=disable_missing)


def _report(context: PageContext, upload: UploadedSheet, dry_run: bool) -> SheetReport:
    return context.gate.apply_sheet(upload.content, disable_missing=upload.disable_missing, dry_run=dry_run)


def show_form(context: PageContext) -> Response:
    return _show(context)


def preview(context: PageContext) -> Response:
    """Shows what the uploaded sheet would change. The session keeps the sheet until that is confirmed."""
    file = context.form.get("sheet")
    try:
        if not (isinstance(file, UploadFile) and file.filename):
            raise SheetError("No sheet was chosen; choose a CSV file.")
        upload = UploadedSheet(file.file.read(LARGEST_SHEET + 1), bool(context.form_value("disable_missing")))
        report, context.session.sheet = _report(context, upload, dry_run=True), upload
    except MemberError as error:
        return _show(context, error)
    return _show(context, report=report)


def apply(context: PageContext) -> Response:
    """Stores the changes that were shown. If the sheet would now make others, it shows those instead."""
    session, shown = context.session, context.form_value("shown")
    try:
        with context.gate.door.members(create=True).database.transaction():
            if (upload := session.sheet) is None:
                if shown == session.stored_sheet:  # This is a double tap.
                    return redirect("/members")
                raise SheetError("That sheet is no longer here, so nothing was changed; choose it again.")
            if (report := _report(context, upload, dry_run=True)).digest != shown:
                return _show(
                    context, SheetError("Something changed meanwhile; check this list, and confirm it."), report
                )
            _report(context, upload, dry_run=False)
            session.sheet, session.stored_sheet = None, shown
    except MemberError as error:
        return _show(context, error)
    context.notify(f"Stored the sheet, which changed {counted(len(report.changes), 'member')}.")
    context.building.unheard(wait=True)  # The next page names any door that has not confirmed by then.
    return redirect("/members")


def download_sheet(context: PageContext) -> Response:
    return download(context.gate.sheet(), f"voicegate-members-{date.today()}.csv")


ROUTES = [
    page_route("/sheet", show_form),
    page_route("/sheet", preview, "POST", files=True),
    page_route("/sheet/apply", apply, "POST"),
    page_route("/members.csv", download_sheet),
]
