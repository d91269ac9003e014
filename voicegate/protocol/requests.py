"""This module defines the requests to the control socket, and the replies of the control and admin sockets."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, TypeAlias, get_args

from voicegate.errors import Refused

Message: TypeAlias = dict[str, Any]
"""A message is a request or a reply, as a JSON object."""
LARGEST_REQUEST = 4096
"""A request has at most this many bytes. It was chosen to be well above a request with the longest name."""


class BadRequest(Refused):
    """A request is malformed or too large."""

    def __init__(self, cause: str) -> None:
        super().__init__("bad_request", f"Refused a control message that is {cause}; see docs/protocol.md.")


@dataclass(frozen=True)
class AttemptRequest:
    """This request starts an attempt. With a member's name as its claim, or their badge, only they can be accepted."""

    claim: str | None = None
    badge: str | None = None
    op: Literal["attempt"] = field(default="attempt", init=False)


@dataclass(frozen=True)
class MembersRequest:
    """This request lists the members. The list is left out of the reply if the store still has that revision."""

    revision: str | None = None
    op: Literal["members"] = field(default="members", init=False)


@dataclass(frozen=True)
class EnableRequest:
    """This request enables or disables the member with that uid."""

    uid: str
    enabled: bool
    op: Literal["enable"] = field(default="enable", init=False)


ControlRequest: TypeAlias = AttemptRequest | MembersRequest | EnableRequest


def as_message(request: ControlRequest) -> Message:
    """Returns a request's fields. It leaves out a badge that is not set, which an older gate would refuse."""
    return {name: value for name, value in asdict(request).items() if (name, value) != ("badge", None)}


def parse_request(message: Message) -> ControlRequest:
    """Raises `BadRequest` for an unknown op, an unknown or missing field, or a value of the wrong type."""
    kind = next((each for each in get_args(ControlRequest) if each.op == message.get("op")), None)
    if kind is None:
        raise BadRequest('malformed: its "op" is not "attempt", or another that is known')
    types: dict[str, Any] = {each.name: each.type for each in fields(kind) if each.init}
    given = {name: value for name, value in message.items() if name != "op"}
    if given.keys() - types.keys() or not all(isinstance(given.get(name), each) for name, each in types.items()):
        raise BadRequest(f'malformed: "{kind.op}" takes only {" and ".join(types)}, of the documented types')
    request: ControlRequest = kind(**given)
    return request


def refusal(error: Refused) -> Message:
    """Returns the reply that refuses a request."""
    wait = {} if error.retry_after is None else {"retry_after": error.retry_after}
    return {"ok": False, "error": error.code, "detail": str(error)} | wait


def require_ok(reply: Message) -> Message:
    """Returns a reply if it is ok, and otherwise raises the `Refused` that it describes."""
    if not reply["ok"]:
        raise Refused(reply["error"], reply["detail"], reply.get("retry_after"))
    return reply
