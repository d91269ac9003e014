"""The doors as they are now, in the words and meters of the first page."""

import time
from contextlib import closing
from dataclasses import dataclass, replace

from voicegate.audio.units import Decibels
from voicegate.building.building import Building, DoorStatus
from voicegate.building.health import HealthMonitor
from voicegate.building.messages import Health
from voicegate.errors import VoicegateError
from voicegate.gate.gate import Gate
from voicegate.gate.moving import built_in_model_advice
from voicegate.store.audit import Entry
from voicegate.store.clock import clock_fault
from voicegate.system.clock import steady_time
from voicegate.web.console.password import stored_hash
from voicegate.web.streams import Streams
from voicegate.web.wording import as_sentence, counted, spoken_duration

_QUIETEST: Decibels = -80
_THRESHOLD_AT = 0.65
"""Of the evidence meter's width. The style sheet draws the mark there."""
_RECENT = 6
_MODES = {"listen": "Hands-free", "challenge": "Asks for a code"}
_UNHEARD = {
    "stale": ("bad", "Out of reach"),
    "invited": ("plain", "Invited"),
    "unconfirmed": ("warn", "Unconfirmed"),
    "revoked": ("plain", "Revoked"),
}
_REMEDIES = {
    "microphone_muted": "The microphone gives no sound; unmute it.",
    "disk_full": "The disk is full, so nobody gets in; free some space.",
}


@dataclass(frozen=True)
class DoorCard:
    name: str
    tone: str
    headline: str
    facts: list[str]
    problems: list[str]
    has_meters: bool


@dataclass(frozen=True)
class LockoutRow:
    name: str | None
    door: str
    wait: str


@dataclass(frozen=True)
class Overview:
    cards: list[DoorCard]
    lockouts: list[LockoutRow]
    recent: list[Entry]


def _card(door: DoorStatus) -> DoorCard:
    health, problems = door.health, [each for each in (door.still_admits, door.problem) if each]
    facts = [] if door.state in ("single", "invited", "revoked") else [door.summary]
    if health is None or door.state == "revoked":
        tone, headline = _UNHEARD.get(door.state, ("plain", "No report yet"))
    elif health.state in ("down", "stopped"):
        tone, headline = "bad", "Not running"
        problems.append("The gate is silent, so nobody gets in here; start it, or run `voicegate doctor` there.")
    else:
        tone, headline = ("warn", "Enrolling") if health.state == "enrolling" else ("good", "Listening")
        facts = [_MODES.get(str(health.mode), ""), counted(health.members, "member"), *facts]
        if health.fault:
            tone, headline = "bad", health.fault.replace("_", " ").capitalize()
            problems.append(_REMEDIES.get(health.fault, "Run `voicegate doctor` at this door."))
    has_meters = health is not None and health.state == "listening"
    facts = [as_sentence(fact) for fact in facts if fact]
    return DoorCard(door.name, tone, headline, facts, problems, has_meters)


def level_share(level: Decibels) -> float:
    return round(min(max(1 - level / _QUIETEST, 0), 1), 2)


def _meters(health: Health) -> dict[str, object]:
    level, score, threshold = health.level, health.score, health.threshold
    scored = score is not None and threshold
    return {
        "level": 0 if level is None else level_share(level),
        "level_text": "" if level is None else f"{level:.0f} dB",
        "evidence": _THRESHOLD_AT * score / threshold if score is not None and threshold else 0,
        "evidence_text": f"{score:.1f} of {threshold:.1f}" if scored else "talking" if health.speaking else "quiet",
    }


def _overview(gate: Gate, doors: list[DoorStatus]) -> Overview:
    waits = [(name, gate.settings.gate.name, wait) for name, wait in gate.lockouts().items()]
    for door in doors:
        if door.health and not door.here:
            waits += [(name or None, door.name, wait) for name, wait in door.health.lockouts.items()]
    # Whole minutes, or the list would be redrawn under the finger that is about to clear it.
    lockouts = [LockoutRow(name, door, spoken_duration(max(wait, 60))) for name, door, wait in waits]
    cards = list(map(_card, doors))
    if behind := clock_fault(gate.store.database):
        cards[0].problems.append(str(behind))
    if advice := built_in_model_advice(gate.door):
        cards[0].problems.append(advice)
    return Overview(cards, lockouts, gate.log(last=_RECENT)[::-1])


class Monitor:
    """One thread follows the doors for all the pages. It asks for meters only while a page is open."""

    def __init__(self) -> None:
        self.live: dict[str, object] = {}
        """The meters of each door, and a stamp that changes when the rest of the overview does."""
        self.password_hash = ""
        self._here: Health | None = None
        self._stamp, self._stamp_due = "", 0.0

    def _doors(self, gate: Gate, meters: bool) -> list[DoorStatus]:
        doors = Building(gate).doors(meters=meters)
        return [replace(door, health=self._here) if door.here else door for door in doors]

    def overview(self, gate: Gate) -> Overview:
        return _overview(gate, self._doors(gate, meters=False))

    def _look(self, gate: Gate, watch: HealthMonitor, is_watched: bool) -> None:
        try:
            self.password_hash = stored_hash(gate)
            self._here = watch.health(meters=is_watched)
            if is_watched:
                doors = self._doors(gate, meters=True)
                if steady_time() >= self._stamp_due:
                    self._stamp, self._stamp_due = str(hash(repr(_overview(gate, doors)))), steady_time() + 0.5
                meters = [[door.name, _meters(door.health)] for door in doors if door.health]
                self.live = {"stamp": self._stamp, "meters": meters}
        except VoicegateError as error:
            self.live = {"problem": str(error)}

    def follow(self, gate: Gate, streams: Streams) -> None:
        due = 0.0
        with closing(HealthMonitor(gate)) as watch:
            while not streams.is_closed:
                if streams.pages or steady_time() >= due:
                    self._look(gate, watch, streams.pages > 0)
                    due = steady_time() + 0.7
                time.sleep(0.15)
