"""Requests to the control socket, and the replies of every local socket."""

from typing import Any, TypeAlias

from voicegate.errors import Refused

Message: TypeAlias = dict[str, Any]
LARGEST_REQUEST = 4096


class BadRequest(Refused):
    def __init__(self, cause: str) -> None:
        super().__init__("bad_request", f"Refused a control message that is {cause}; see docs/protocol.md.")


def attempt_request(claim: str | None) -> Message:
    return {"op": "attempt", "claim": claim}


def claim_in(request: Message) -> str | None:
    claim = request.get("claim")
    if request.get("op") != "attempt" or request.keys() - {"op", "claim"} or not isinstance(claim, str | None):
        raise BadRequest('malformed: not {"op": "attempt"} with at most a "claim" that is text')
    return claim


def refusal(error: Refused) -> Message:
    wait = {} if error.retry_after is None else {"retry_after": error.retry_after}
    return {"ok": False, "error": error.code, "detail": str(error)} | wait


def require_ok(reply: Message) -> Message:
    if not reply["ok"]:
        raise Refused(reply["error"], reply["detail"], reply.get("retry_after"))
    return reply
