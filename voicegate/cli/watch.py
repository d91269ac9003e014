"""The `watch` command shows a running gate's events: as a live view in a terminal, or else as one line each."""

import sys
import time
from collections import deque
from pathlib import Path

import click
from rich.console import Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from voicegate.cli.common import json_option, settings_of, until_stopped
from voicegate.cli.meters import bar, level_bar, rich_console
from voicegate.cli.output import print_json, print_note
from voicegate.client import TOPICS, Alert, Challenge, Client, Decision, Event, Level, Quiet, Speech, Status
from voicegate.system.clock import follow_time_zone, steady_time

_THRESHOLD_AT = 0.65
"""The threshold is drawn at this share of the evidence bar, which leaves room to show a score above it."""
_FULL_SPEECH_BAR_SECONDS = 5
"""This much speech fills the speech bar. It was chosen as about one sentence, and affects only the display."""


def _time_of(event: Event) -> str:
    follow_time_zone()
    return time.strftime("%H:%M:%S", time.localtime(event.time))


def _describe_score(event: Decision | Speech) -> str:
    return "" if event.score is None or event.threshold is None else f"{event.score:.1f}, needs {event.threshold:.1f}"


def _describe_status(status: Status) -> str:
    fault = f", {status.fault}" if status.fault else ""
    parts = [
        status.state + fault,
        f"{status.mode} mode",
        f"{status.members} enrolled",
        status.frontend or "no front end",
    ]
    unchecked = {"off": ["playback check off"], "no_low_end": ["no low end, so playback is not noticed"]}
    return " · ".join(parts + unchecked.get(status.playback_check, []))


def _describe(event: Event) -> str:
    match event:
        case Decision():
            parts = [
                f"{event.decision} {event.speaker or f'({event.reason})'}",
                _describe_score(event),
                "live" * event.live,
            ]
            return ", ".join(filter(None, [*parts, f"{event.speech_seconds:.1f} s of speech"]))
        case Speech():
            return f"speech {event.state} {_describe_score(event)}".strip()
        case Challenge():
            return f"challenge {' '.join(event.code)}"
        case Alert():
            return f"alert {event.alert}: {event.detail}"
        case Status():
            return f"status {_describe_status(event)}"
    return event.topic


def _print_lines(endpoint: str, key: Path | None, as_json: bool) -> None:
    """Prints each event. The gate repeats its status, so plain lines show a status only when it has changed."""
    last_status = None
    with Client(endpoint, key=key) as client:
        for event in client:
            if isinstance(event, Quiet):
                print_note(f"The gate at {endpoint} is quiet. Waiting for it.")
                last_status = None
            elif as_json:
                print_json({"topic": event.topic} | event.payload)
            elif (line := _describe(event)) != last_status:
                last_status = line if isinstance(event, Status) else last_status
                print(_time_of(event), line, flush=True)


class _LiveView:
    """This is the full-screen view. It keeps the latest events, and draws meters and recent decisions from them."""

    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        self._status: Status | None = None
        self._level: Level | None = None
        self._speech: Speech | None = None
        self._scored: list[Speech] = []
        self._challenge: Challenge | None = None
        self._recent: deque[Decision | Alert] = deque(maxlen=8)

    def update(self, event: Event | Quiet | None) -> None:
        """Takes in an event. None means that none came, and `Quiet` that the gate has fallen silent."""
        match event:
            case Quiet():
                self._status = self._level = self._speech = self._challenge = None
            case Status():
                self._status = event
            case Level():
                self._level = event
            case Speech():
                self._speech = event
                if event.state == "start":
                    self._scored = []
                elif event.score is not None:
                    self._scored.append(event)
            case Challenge():
                self._challenge = event
            case Decision() | Alert():
                self._recent.appendleft(event)
                self._challenge = None if isinstance(event, Decision) else self._challenge

    def render(self) -> RenderableType:
        if self._status is None:
            return Panel(Text(f"Waiting for a gate at {self._endpoint}", "yellow"), title="voicegate")
        title = Text.assemble((self._status.gate, "bold"), "  ", _describe_status(self._status))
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
            "speech",
            bar(seconds / _FULL_SPEECH_BAR_SECONDS, "blue" if talking else "dim"),
            f"{seconds:.1f} s" + ", talking" * bool(talking),
        )
        if self._scored and (latest := self._scored[-1]).score is not None and latest.threshold:
            style = "green" if latest.score >= latest.threshold else "yellow"
            grid.add_row(
                "evidence",
                bar(_THRESHOLD_AT * latest.score / latest.threshold, style, _THRESHOLD_AT),
                _describe_score(latest),
            )
            grid.add_row("", Text(" → ".join(f"{each.score:.1f}" for each in self._scored[-6:]), "dim"))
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
                lines.append(Text.assemble(_time_of(event), ("  alert   ", "bold yellow"), event.detail))
                continue
            mark = (f"  {event.decision}  ", "bold green" if event.accepted else "bold red")
            details = (
                f"{event.speaker or event.reason:18}{_describe_score(event):18}{event.speech_seconds:.1f} s of speech"
            )
            lines.append(Text.assemble(_time_of(event), mark, details, ("  live" * event.live, "green")))
        return Group(*lines) if lines else Text("No decisions yet. Speak at the gate.", "dim")


def _show_live(endpoint: str, key: Path | None) -> None:
    view = _LiveView(endpoint)
    with (
        Client(endpoint, key=key, topics=(*TOPICS, "level")) as client,
        Live(console=rich_console(), auto_refresh=False, screen=True) as live,
    ):
        while True:
            live.update(view.render(), refresh=True)
            view.update(client.receive(0.25))


@click.command()
@json_option
@click.pass_context
def watch(context: click.Context, as_json: bool) -> None:
    """Show a running gate live: level, speech, evidence and decisions. Plain lines when piped."""
    settings = settings_of(context)
    with until_stopped():
        if as_json or not sys.stdout.isatty():
            _print_lines(settings.gate_endpoint, settings.subscribe.key, as_json)
        else:
            _show_live(settings.gate_endpoint, settings.subscribe.key)
