"""This module follows the doors, and describes their state in the words and meters of the console's first page."""

import time
from contextlib import closing
from dataclasses import dataclass, replace

from voicegate.audio.units import Decibels, Seconds
from voicegate.building.building import Building, DoorStatus
from voicegate.building.health import HealthMonitor
from voicegate.building.messages import Health
from voicegate.errors import VoicegateError
from voicegate.gate.gate import Gate
from voicegate.gate.moving import built_in_model_advice
from voicegate.gate.warnings import NO_LOW_END
from voicegate.store.audit import Entry
from voicegate.store.clock import clock_fault
from voicegate.system.clock import steady_time
from voicegate.web.console.password import stored_hash
from voicegate.web.streams import EventStreams
from voicegate.web.wording import as_sentence, counted, spoken_duration

_QUIETEST: Decibels = -80
"""The level meter is empty at this level. It was chosen to lie below a quiet room, and affects only the display."""
_THRESHOLD_AT = 0.65
"""The threshold lies at this share of the evidence meter's width. console.css draws its mark at the same place."""
_RECENT_ENTRIES = 6
"""The first page shows this many log entries, which was chosen to suit a phone's screen."""
_WATCHED_POLL: Seconds = 0.15
"""While a page is open, the meters are read this often. It was chosen so that they seem to move with the voice."""
_IDLE_POLL: Seconds = 0.7
"""With no page open, the gate's health is read this often, so that the first page to open is up to date."""
_OVERVIEW_POLL: Seconds = 0.5
"""The rest of the overview takes several queries, so it is checked for changes less often than the meters."""
_MODES = {"listen": "Hands-free", "challenge": "Asks for a code"}
_WITHOUT_REPORT = {
    "stale": ("bad", "Out of reach"),
    "invited": ("plain", "Invited"),
    "unconfirmed": ("warn", "Unconfirmed"),
    "revoked": ("plain", "Revoked"),
}
"""A door that has not reported its health gets this style and headline, by its state in the building."""
_REMEDIES = {
    "microphone_muted": "The microphone gives no sound; unmute it.",
    "stream_lost": "The doorbell cannot be heard. The gate connects again by itself once it is back.",
    "input_stalled": "No audio comes in; check the program that feeds the gate.",
    "disk_full": "The disk is full, so nobody gets in; free some space.",
}


@dataclass(frozen=True)
class DoorCard:
    """This is what the first page says about one door."""

    name: str
    style: str
    """This CSS class colours the headline: good, warn, bad or plain."""
    headline: str
    facts: list[str]
    problems: list[str]
    has_meters: bool


@dataclass(frozen=True)
class LockoutRow:
    """This is one lockout on the first page. Without a name, it applies to everyone who shows no badge."""

    name: str | None
    door: str
    wait: str


@dataclass(frozen=True)
class Overview:
    """This is all that the first page shows, apart from the meters. The first card is this door's."""

    cards: list[DoorCard]
    lockouts: list[LockoutRow]
    recent: list[Entry]


def _card(door: DoorStatus) -> DoorCard:
    health, problems = door.health, [each for each in (door.still_admits, door.problem) if each]
    facts = [] if door.state in ("single", "invited", "revoked") else [door.summary]
    if health is None or door.state == "revoked":
        style, headline = _WITHOUT_REPORT.get(door.state, ("plain", "No report yet"))
    elif health.state in ("down", "stopped"):
        style, headline = "bad", "Not running"
        problems.append("The gate is silent, so nobody gets in here; start it, or run `voicegate doctor` there.")
    else:
        style, headline = ("warn", "Enrolling") if health.state == "enrolling" else ("good", "Listening")
        facts = [_MODES.get(str(health.mode), ""), counted(health.members, "member"), *facts]
        if health.fault:
            style, headline = "bad", health.fault.replace("_", " ").capitalize()
            problems.append(_REMEDIES.get(health.fault, "Run `voicegate doctor` at this door."))
        if health.lock == "absent":
            style, headline = "bad", "Lock not running"
            problems.append("The lock service is not following the gate, so the door stays shut; start it.")
        if health.reader == "absent":
            problems.append("No badge is read here; plug the reader in, or start its service.")
        if health.playback_check == "no_low_end":
            problems.append(NO_LOW_END)
    has_meters = health is not None and health.state == "listening"
    facts = [as_sentence(fact) for fact in facts if fact]
    return DoorCard(door.name, style, headline, facts, problems, has_meters)


def level_share(level: Decibels) -> float:
    """Returns how much of a level meter to fill, from 0 to 1."""
    return round(min(max(1 - level / _QUIETEST, 0), 1), 2)


def _meters(health: Health) -> dict[str, object]:
    """Returns one door's meter values, keyed by the `data-meter` attributes of the elements that show them."""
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
    # Waits are shown in whole minutes. A count of seconds would redraw the list just as someone presses a button in it.
    lockouts = [LockoutRow(name, door, spoken_duration(max(wait, 60))) for name, door, wait in waits]
    cards = list(map(_card, doors))
    if behind := clock_fault(gate.store.database):
        cards[0].problems.append(str(behind))
    if advice := built_in_model_advice(gate.door):
        cards[0].problems.append(advice)
    return Overview(cards, lockouts, gate.log(last=_RECENT_ENTRIES)[::-1])


class OverviewMonitor:
    """The monitor follows the doors in one thread, on behalf of all open pages.

    It asks the doors for their sound levels only while a page is open.
    """

    def __init__(self) -> None:
        self.live: dict[str, object] = {}
        """Open pages are sent this: each door's meters, and a version that changes when the overview does."""
        self.password_hash = ""
        """Live streams check their session against this copy, because they must not wait for the store."""
        self._here: Health | None = None
        self._version, self._version_due = "", 0.0

    def _doors(self, gate: Gate, meters: bool) -> list[DoorStatus]:
        doors = Building(gate).doors(meters=meters)
        return [replace(door, health=self._here) if door.here else door for door in doors]

    def overview(self, gate: Gate) -> Overview:
        return _overview(gate, self._doors(gate, meters=False))

    def _refresh(self, gate: Gate, health_monitor: HealthMonitor, is_watched: bool) -> None:
        try:
            self.password_hash = stored_hash(gate)
            self._here = health_monitor.health(meters=is_watched)
            if is_watched:
                doors = self._doors(gate, meters=True)
                if steady_time() >= self._version_due:
                    self._version = str(hash(repr(_overview(gate, doors))))
                    self._version_due = steady_time() + _OVERVIEW_POLL
                meters = [[door.name, _meters(door.health)] for door in doors if door.health]
                self.live = {"version": self._version, "meters": meters}
        except VoicegateError as error:
            self.live = {"problem": str(error)}

    def follow(self, gate: Gate, streams: EventStreams) -> None:
        """Keeps `live` and `password_hash` up to date until the streams are closed."""
        due = 0.0
        with closing(HealthMonitor(gate)) as health_monitor:
            while not streams.is_closed:
                if streams.open_count or steady_time() >= due:
                    self._refresh(gate, health_monitor, streams.open_count > 0)
                    due = steady_time() + _IDLE_POLL
                time.sleep(_WATCHED_POLL)
