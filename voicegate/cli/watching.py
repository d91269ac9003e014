"""watch: a live view in a terminal, or plain lines."""

import sys
import time
from collections import deque
from pathlib import Path

import typer
from rich.console import Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from voicegate.cli.common import Json, console, print_json, settings_of, tell, until_stopped
from voicegate.cli.meters import bar, level_bar
from voicegate.client import (
    TOPICS,
    Alert,
    Challenge,
    Client,
    Decision,
    Event,
    Level,
    Quiet,
    Speech,
    Status,
)
from voicegate.system.clock import follow_time_zone, steady_time

_THRESHOLD_AT = 0.65


def _clock(event: Event) -> str:
    follow_time_zone()
    return time.strftime("%H:%M:%S", time.localtime(event.time))


def _scores(event: Decision | Speech) -> str:
    return "" if event.score is None or event.threshold is None else f"{event.score:.1f}, needs {event.threshold:.1f}"


def _summary(status: Status) -> str:
    fault = f", {status.fault}" if status.fault else ""
    return (
        f"{status.state}{fault} · {status.mode} mode · {status.members} enrolled · {status.frontend or 'no front end'}"
    )


def _line(event: Event) -> str:
    match event:
        case Decision():
            parts = [f"{event.decision} {event.speaker or f'({event.reason})'}", _scores(event), "live" * event.live]
            return ", ".join(filter(None, [*parts, f"{event.speech_seconds:.1f} s of speech"]))
        case Speech():
            return f"speech {event.state} {_scores(event)}".strip()
        case Challenge():
            return f"challenge {' '.join(event.code)}"
        case Alert():
            return f"alert {event.alert}: {event.detail}"
        case Status():
            return f"status {_summary(event)}"
    return event.topic


def print_lines(endpoint: str, key: Path | None, as_json: bool) -> None:
    last_status = None
    with Client(endpoint, key=key) as client:
        for event in client:
            if isinstance(event, Quiet):
                tell(f"The gate at {endpoint} is quiet. Waiting for it.")
                last_status = None
            elif as_json:
                print_json({"topic": event.topic} | event.payload)
            elif (line := _line(event)) != last_status:
                last_status = line if isinstance(event, Status) else last_status
                print(_clock(event), line, flush=True)


class View:
    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        self._status: Status | None = None
        self._level: Level | None = None
        self._speech: Speech | None = None
        self._looks: list[Speech] = []
        self._challenge: Challenge | None = None
        self._recent: deque[Decision | Alert] = deque(maxlen=8)

    def take(self, event: Event | Quiet | None) -> None:
        match event:
            case Quiet():
                self._status = self._level = self._speech = self._challenge = None
            case Status():
                self._status = event
            case Level():
                self._level = event
            case Speech():
                self._speech = event
                self._looks = [] if event.state == "start" else self._looks + [event] * (event.score is not None)
            case Challenge():
                self._challenge = event
            case Decision() | Alert():
                self._recent.appendleft(event)
                self._challenge = None if isinstance(event, Decision) else self._challenge

    def render(self) -> RenderableType:
        if self._status is None:
            return Panel(Text(f"Waiting for a gate at {self._endpoint}", "yellow"), title="voicegate")
        title = Text.assemble((self._status.gate, "bold"), "  ", _summary(self._status))
        return Group(
            Panel(self._meters(), title=title, title_align="left", border_style="red" if self._status.fault else ""),
            Panel(self._history(), title="recent", title_align="left", subtitle="Ctrl-C quits", subtitle_align="right"),
        )

    def _meters(self) -> Table:
        grid = Table.grid(padding=(0, 2))
        if level := self._level:
            grid.add_row("level", level_bar(level.level, level.floor), f"{level.level:.0f} dB, floor {level.floor:.0f}")
        talking = self._speech and self._speech.state != "end"
        seconds = self._speech.speech_seconds if self._speech else 0
        grid.add_row(
            "speech", bar(seconds / 5, "blue" if talking else "dim"), f"{seconds:.1f} s" + ", talking" * bool(talking)
        )
        if self._looks and (look := self._looks[-1]).score is not None and look.threshold:
            style = "green" if look.score >= look.threshold else "yellow"
            grid.add_row(
                "evidence", bar(_THRESHOLD_AT * look.score / look.threshold, style, _THRESHOLD_AT), _scores(look)
            )
            grid.add_row("", Text(" → ".join(f"{each.score:.1f}" for each in self._looks[-6:]), "dim"))
        else:
            grid.add_row("evidence", bar(0, "", _THRESHOLD_AT))
            grid.add_row("")
        if self._challenge and (left := self._challenge.deadline - steady_time()) > 0:
            grid.add_row("code", Text(" ".join(self._challenge.code), "bold"), f"{left:.0f} s left")
        return grid

    def _history(self) -> RenderableType:
        lines: list[Text] = []
        for event in self._recent:
            if isinstance(event, Alert):
                lines.append(Text.assemble(_clock(event), ("  alert   ", "bold yellow"), event.detail))
                continue
            mark = (f"  {event.decision}  ", "bold green" if event.accepted else "bold red")
            details = f"{event.speaker or event.reason:18}{_scores(event):18}{event.speech_seconds:.1f} s of speech"
            lines.append(Text.assemble(_clock(event), mark, details, ("  live" * event.live, "green")))
        return Group(*lines) if lines else Text("No decisions yet. Speak at the gate.", "dim")


def show_live(endpoint: str, key: Path | None) -> None:
    view = View(endpoint)
    with (
        Client(endpoint, key=key, topics=(*TOPICS, "level")) as client,
        Live(console=console(), auto_refresh=False, screen=True) as live,
    ):
        while True:
            live.update(view.render(), refresh=True)
            view.take(client.receive(0.25))


def watch(context: typer.Context, as_json: Json = False) -> None:
    """Show a running gate live: level, speech, evidence and decisions. Plain lines when piped."""
    settings = settings_of(context)
    with until_stopped():
        if as_json or not sys.stdout.isatty():
            print_lines(settings.gate_endpoint, settings.subscribe.key, as_json)
        else:
            show_live(settings.gate_endpoint, settings.subscribe.key)
