"""The members, and all that is changed about one. Addresses hold a member's uid, so a name is never a path."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from voicegate.building.building import describe_unheard
from voicegate.errors import MemberError
from voicegate.store.members import Member
from voicegate.web.console.rules_form import RulesForm
from voicegate.web.console.visits import Visit, go_to, page

_RECENT = 5


def member_of(visit: Visit) -> Member:
    for member in visit.gate.members():
        if member.uid == visit.asked("id"):
            return member
    raise HTTPException(404, "That person is not enrolled any more.")


def _unheard(visit: Visit, member: Member | None = None) -> list[str]:
    return describe_unheard(each for each in visit.building.unheard() if member is None or each.name == member.name)


def members(visit: Visit) -> Response:
    everyone, wanted, building = visit.gate.members(), visit.asked("find"), visit.building
    found = [(each, building.doors_of(each)) for each in everyone if wanted.casefold() in each.name.casefold()]
    return visit.show("members", found=found, count=len(everyone), wanted=wanted, unheard=_unheard(visit))


def _rules_of(visit: Visit, member: Member) -> RulesForm:
    return RulesForm.of(member.permit, visit.building.doors_of(member))


def show(visit: Visit, error: MemberError | None = None, rules: RulesForm | None = None) -> Response:
    member = member_of(visit)
    return visit.show(
        "member",
        error,
        member=member,
        doors=visit.building.doors_of(member),
        rules=rules or _rules_of(visit, member),
        shown=_rules_of(visit, member).digest,
        door_names=visit.building.door_names(),
        unheard=_unheard(visit, member),
        recent=visit.gate.log(name=member.name, last=_RECENT)[::-1],
    )


def _announce(visit: Visit, member: Member, notice: str) -> None:
    """Success is shown only once every door has confirmed the change. The next page names those that have not."""
    if any(each.name == member.name for each in visit.building.unheard(wait=True)):
        visit.notify(f"{notice} That does not hold at every door yet.", "warn")
    else:
        visit.notify(notice)


def _done(visit: Visit, member: Member, notice: str) -> Response:
    _announce(visit, member, notice)
    return go_to("/member", id=member.uid)


def allow(visit: Visit) -> Response:
    member, rules = member_of(visit), RulesForm.read(visit.form)
    before = _rules_of(visit, member)
    if visit.given("shown") != before.digest:
        return show(visit, MemberError("The rules changed while this page was open; check them, and save again."))
    try:
        visit.gate.allow(
            member.name,
            # A date that was left alone keeps the zone and seconds that the form cannot show.
            starts=None if rules.starts == before.starts else rules.starts.text(),
            until=None if rules.until == before.until else rules.until.text(),
            hours=rules.hours(),
            doors=(rules.chosen_doors() or "all") if visit.given("doors") and rules.doors != before.doors else None,
        )
    except MemberError as error:
        return show(visit, error, rules)
    return _done(visit, member, f"Saved the rules of {member.name}.")


def rename(visit: Visit) -> Response:
    member = member_of(visit)
    try:
        visit.gate.rename(member.name, visit.given("name"))
    except MemberError as error:
        return show(visit, error)
    return _done(visit, member, f"Renamed {member.name} to {visit.given('name')}.")


def disable(visit: Visit) -> Response:
    visit.gate.disable((member := member_of(visit)).name)
    return _done(visit, member, f"Disabled {member.name}. Their voiceprints are kept.")


def enable(visit: Visit) -> Response:
    visit.gate.enable((member := member_of(visit)).name)
    return _done(visit, member, f"Enabled {member.name}.")


def confirm_removal(visit: Visit) -> Response:
    return visit.show("remove", member=member_of(visit))


def remove(visit: Visit) -> Response:
    visit.gate.remove((member := member_of(visit)).name)
    _announce(visit, member, f"Removed {member.name}, and erased their voiceprints.")
    return go_to("/members")


ROUTES = [
    page("/members", members),
    page("/member", show),
    page("/member/remove", confirm_removal),
    *(page(f"/member/{change.__name__}", change, "POST") for change in (allow, rename, disable, enable, remove)),
]
