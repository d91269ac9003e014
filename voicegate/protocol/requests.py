"""This module defines the requests to the control socket, and the replies of the control and admin sockets."""

from typing import Any, TypeAlias

from voicegate.errors import Refused

Message: TypeAlias = dict[str, Any]
"""A message is a request or a reply, as a JSON object."""
LARGEST_REQUEST = 4096
"""A request has at most this many bytes. It was chosen to be well above a request with the longest name."""


class BadRequest(Refused):
    """A request is malformed or too large."""

    def __init__(self, cause: str) -> None:
        super().__init__("bad_request", f"Refused a control message that is {cause}; see docs/protocol.md.")


def attempt_request(claim: str | None) -> Message:
    """Returns the request that starts an attempt."""
    return {"op": "attempt", "claim": claim}


def claim_in(request: Message) -> str | None:
    """Returns the claim of a request for an attempt, and raises `BadRequest` for any other request."""
    claim = request.get("claim")
    if request.get("op") != "attempt" or request.keys() - {"op", "claim"} or not isinstance(claim, str | None):
        raise BadRequest('malformed: not {"op": "attempt"} with at most a "claim" that is text')
    return claim


def refusal(error: Refused) -> Message:
    """Returns the reply that refuses a request."""
    wait = {} if error.retry_after is None else {"retry_after": error.retry_after}
    return {"ok": False, "error": error.code, "detail": str(error)} | wait


def require_ok(reply: Message) -> Message:
    """Returns a reply if it is ok, and otherwise raises the `Refused` that it describes."""
    if not reply["ok"]:
        raise Refused(reply["error"], reply["detail"], reply.get("retry_after"))
    return reply
