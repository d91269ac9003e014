"""These pages give a member a badge, which is typed in or shown at the door, and withdraw one."""

from starlette.responses import Response

from voicegate.daemon.shown_badge import KEPT_FOR, badge_shown_since
from voicegate.errors import MemberError, VoicegateError
from voicegate.protocol.badges import clean_badge
from voicegate.system.clock import steady_time
from voicegate.web.console.pages.members import announce_and_return, member_of, show_member
from voicegate.web.console.routing import PageContext, page_route, redirect


def begin_learning(context: PageContext) -> Response:
    """Notes the time, so that only a badge which is shown from now on counts."""
    context.session.badge_asked_at = steady_time()
    return redirect("/badge", id=member_of(context).uid)


def learn(context: PageContext) -> Response:
    """Waits for a badge at the door, by reloading itself, and then offers to give it to the member."""
    member, since = member_of(context), context.session.badge_asked_at
    is_waiting = since is not None and steady_time() < since + KEPT_FOR
    try:
        shown = badge_shown_since(context.gate.settings, since) if since and is_waiting else None
        number = shown and clean_badge(shown)
    except VoicegateError as error:
        return context.show("badge", error, member=member, number=None, owner=None, is_waiting=False)
    owner = number and context.gate.door.owner_of_badge(number)
    return context.show("badge", member=member, number=number, owner=owner, is_waiting=is_waiting and not number)


def add(context: PageContext) -> Response:
    member = member_of(context)
    try:
        context.gate.allow(member.name, badges=context.form_value("number"))
    except MemberError as error:
        return show_member(context, error)
    return announce_and_return(context, member, f"Gave {member.name} the badge.")


def withdraw(context: PageContext) -> Response:
    with context.gate.store.database.transaction():
        member = member_of(context)
        if (number := context.form_value("number")) in member.badges:  # After a double tap it has gone already.
            context.gate.allow(member.name, drop_badges=number)
    return announce_and_return(context, member, f"Withdrew the badge from {member.name}.")


ROUTES = [
    page_route("/badge", learn),
    page_route("/badge", begin_learning, "POST"),
    page_route("/badge/add", add, "POST"),
    page_route("/badge/withdraw", withdraw, "POST"),
]
