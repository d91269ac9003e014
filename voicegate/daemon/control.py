"""All that the control socket can do: start an attempt."""

from voicegate.audio.units import Seconds
from voicegate.daemon.hearing import Hearing
from voicegate.errors import MemberError, Refused
from voicegate.system.clock import steady_time
from voicegate.wire.events import Decision
from voicegate.wire.requests import Message, claim_in

_LEAST_GAP: Seconds = 0.2


class Control:
    def __init__(self, hearing: Hearing) -> None:
        self._hearing = hearing
        self._next_request: Seconds = 0.0

    def handle(self, request: Message) -> Message:
        claim = claim_in(request)
        if self._hearing.lender.is_lent:
            raise Refused("enrolling", "Someone is enrolling; try again when they have finished.")
        if (now := steady_time()) < self._next_request:
            raise Refused("too_many_requests", "Too many requests; send at most five a second.")
        try:
            events = self._hearing.request(claim)
        except MemberError as error:
            raise Refused("not_enrolled", str(error)) from error
        self._next_request = now + _LEAST_GAP
        for event in events:
            if isinstance(event, Decision) and event.reason == "locked_out":
                wait = round(event.retry_after or 0)
                raise Refused(event.reason, f"Too many attempts; try again in {wait} s.", wait)
            if isinstance(event, Decision) and event.reason == "no_members":
                raise Refused(event.reason, "Nobody is enrolled; run `voicegate enroll NAME`.", 0)
        return {}
