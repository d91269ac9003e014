"""This module answers the control socket's requests about members, which Home Assistant's switches make."""

from voicegate.errors import MemberError, Refused, StoreError
from voicegate.gate.door import StoredDoor
from voicegate.protocol.requests import EnableRequest, MembersRequest, Message


def answer_about_members(door: StoredDoor, request: MembersRequest | EnableRequest) -> Message:
    """Lists the members, or switches one on or off. Both need the owner's `[mqtt] member_switches`."""
    if not door.settings.mqtt.member_switches:
        raise Refused("not_allowed", "This gate has no switches for members; set [mqtt] member_switches.")
    members = door.members()
    database = members.database
    try:
        if isinstance(request, EnableRequest):
            with database.transaction():
                member = next((each for each in members.all() if each.uid == request.uid), None)
                if member is None:
                    raise Refused("not_enrolled", "That member has been removed.")
                if member.enabled != request.enabled:
                    with database.acting_as("a switch"):
                        members.set_enabled(member.name, request.enabled)
            return {}
        if (revision := database.setting("revision")) == request.revision and revision:
            return {"revision": revision}
        listed = [{"uid": each.uid, "name": each.name, "enabled": each.enabled} for each in members.all()]
        return {"revision": revision, "members": listed}
    except (MemberError, StoreError) as error:
        raise Refused("not_allowed" if isinstance(error, MemberError) else "fault", str(error)) from error
