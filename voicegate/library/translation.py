"""Turns what the core says into the events that programs see."""

import math

from voicegate.core.events import Code, Talk, Verdict
from voicegate.errors import Fault
from voicegate.wire.events import Alert, Challenge, Decision, Speech


def rounded(score: float | None) -> float | None:
    return None if score is None else round(score, 3)


def as_decision(verdict: Verdict) -> Decision:
    return Decision(
        decision="accept" if verdict.accepted else "reject",
        speaker=verdict.speaker,
        reason=verdict.reason,
        score=rounded(verdict.score),
        threshold=rounded(verdict.threshold),
        speech_seconds=verdict.speech_seconds,
        live=verdict.live,
        claim=verdict.claim,
        retry_after=None if verdict.retry_after is None else math.ceil(verdict.retry_after),
    )


def as_speech(talk: Talk) -> Speech:
    score, threshold = rounded(talk.score), rounded(talk.threshold)
    return Speech(state=talk.state, speech_seconds=talk.speech_seconds, score=score, threshold=threshold)


def as_challenge(code: Code, prompt_seconds: float) -> Challenge:
    return Challenge(code=code.code, claim=code.claim, prompt_seconds=prompt_seconds, second=code.second)


def as_alert(fault: Fault) -> Alert:
    return Alert(alert=fault.name, detail=str(fault))
