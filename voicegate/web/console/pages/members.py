"""These pages list the members, and show and change one of them.

A URL identifies a member by uid, so that a name never becomes part of a path.
"""

from dataclasses import replace

from starlette.exceptions import HTTPException
from starlette.responses import Response

from voicegate.building.building import describe_unheard
from voicegate.errors import MemberError
from voicegate.protocol.names import join_names
from voicegate.store import records
from voicegate.store.access import AccessChange
from voicegate.store.members import Member
from voicegate.web.console.forms import RulesForm
from voicegate.web.console.routing import PageContext, page_route, redirect

_RECENT_ENTRIES = 5


def member_of(context: PageContext) -> Member:
    """Returns the member whose uid is in the URL, or answers with status 404."""
    for member in (*context.gate.members(), *context.gate.waiting()):
        if member.uid == context.query_value("id"):
            return member
    raise HTTPException(404, "That person is not enrolled any more.")


def _unconfirmed_warnings(context: PageContext, member: Member | None = None) -> list[str]:
    """Returns a sentence for each door that has not confirmed a change to this member, or to anyone."""
    return describe_unheard(each for each in context.building.unheard() if member is None or each.name == member.name)


def members(context: PageContext) -> Response:
    """Lists the members whose names contain the search text."""
    gate, wanted, building = context.gate, context.query_value("find"), context.building
    everyone = [*gate.members(), *gate.waiting()]
    found = [(each, building.doors_of(each)) for each in everyone if wanted.casefold() in each.name.casefold()]
    return context.show(
        "members",
        found=found,
        count=len(everyone),
        wanted=wanted,
        concerns=building.concerns(everyone),
        former=[
            each for each in records.former(gate.store.database) if wanted.casefold() in each.name.value.casefold()
        ],
        unconfirmed=_unconfirmed_warnings(context),
    )


def _rules_of(context: PageContext, member: Member) -> RulesForm:
    return RulesForm.of(member.permit, context.building.doors_of(member))


def show_member(context: PageContext, error: MemberError | None = None, rules: RulesForm | None = None) -> Response:
    """Shows one member. After an error, `rules` puts what was entered back into the form."""
    member = member_of(context)
    return context.show(
        "member",
        error,
        member=member,
        form_value=context.form_value,
        has_digits=member.voiceprints and context.gate.has_digits(member.name),
        concern=context.building.concerns([member]).get(member.uid),
        doors=context.building.doors_of(member),
        rules=rules or _rules_of(context, member),
        shown=_rules_of(context, member).digest,
        door_names=context.building.door_names(),
        unconfirmed=_unconfirmed_warnings(context, member),
        recent=context.gate.log(name=member.name, last=_RECENT_ENTRIES)[::-1],
    )


def _announce(context: PageContext, name: str, notice: str) -> None:
    """Reports a change as a success only if no door can have missed it."""
    if any(each.name == name for each in context.building.unheard(wait=True)):
        context.notify(f"{notice} That does not hold at every door yet.", "warn")
    elif stale := [door.name for door in context.building.doors() if door.state == "stale"]:
        context.notify(f"{notice} That has yet to reach {join_names(stale)}.", "warn")
    else:
        context.notify(notice)


def announce_and_return(context: PageContext, member: Member, notice: str) -> Response:
    _announce(context, member.name, notice)
    return redirect("/member", id=member.uid)


def allow(context: PageContext) -> Response:
    """Saves the member's rules, unless they were changed elsewhere after the page was shown."""
    rules, store = RulesForm.read(context.form), context.gate.store
    try:
        with store.database.transaction():
            before = _rules_of(context, member := member_of(context))
            change = (rules if context.form_value("doors") else replace(rules, doors=before.doors)).change_from(before)
            # After a double tap the rules have changed too, but there is nothing left to save.
            is_outdated = context.form_value("shown") != before.digest and change != AccessChange()
            if not is_outdated:
                store.change_access(member.name, change, context.gate.settings.first_gate)
    except MemberError as error:
        return show_member(context, error, rules)
    if is_outdated:
        return show_member(
            context, MemberError("The rules changed while this page was open; check them, and save again.")
        )
    return announce_and_return(context, member, f"Saved the rules of {member.name}.")


def rename(context: PageContext) -> Response:
    member = member_of(context)
    if member.name == context.form_value("name"):  # So it is after a double tap.
        return redirect("/member", id=member.uid)
    try:
        context.gate.rename(member.name, context.form_value("name"))
    except MemberError as error:
        return show_member(context, error)
    return announce_and_return(context, member, f"Renamed {member.name} to {context.form_value('name')}.")


def disable(context: PageContext) -> Response:
    context.gate.disable((member := member_of(context)).name)
    return announce_and_return(context, member, f"Disabled {member.name}. Their voiceprints are kept.")


def enable(context: PageContext) -> Response:
    context.gate.enable((member := member_of(context)).name)
    return announce_and_return(context, member, f"Enabled {member.name}.")


def confirm_removal(context: PageContext) -> Response:
    return context.show("remove", member=member_of(context))


def remove(context: PageContext) -> Response:
    with (database := context.gate.store.database).transaction():
        record = records.by_uid(database, context.query_value("id"))
        if record and record.is_removed and not record.is_erased:  # So they are after a double tap.
            name = record.name.value
        else:
            context.gate.remove(name := member_of(context).name)
    _announce(context, name, f"Removed {name}, and erased any voiceprint of theirs.")
    return redirect("/members")


ROUTES = [
    page_route("/members", members),
    page_route("/member", show_member),
    page_route("/member/remove", confirm_removal),
    *(page_route(f"/member/{change.__name__}", change, "POST") for change in (allow, rename, disable, enable, remove)),
]
