"""This module renders the templates, which escape every value, and words the log's fixed names for people."""

import time
from datetime import date, datetime
from pathlib import Path

import jinja2
from markupsafe import Markup, escape
from starlette.responses import HTMLResponse

from voicegate.audio.files import SUFFIXES
from voicegate.building.building import Concern
from voicegate.gate.log import explanation
from voicegate.store.audit import Entry
from voicegate.store.members import Member
from voicegate.web.console import forms
from voicegate.web.console.forms import DAYS, HoursFields
from voicegate.web.wording import as_sentence, counted

OUTCOMES = {"accept": "Let in", "reject": "Turned away", "alert": "Alert", "change": "Change"}
REASONS = {
    "match": "voice matched",
    "no_match": "voice not recognised",
    "ambiguous": "voice fits two members",
    "playback": "voice seemed to be played back",
    "too_short": "too little speech",
    "too_noisy": "too noisy",
    "wrong_code": "wrong code",
    "second_code": "second code asked for",
    "timeout": "no answer in time",
    "locked_out": "locked out",
    "disabled": "disabled",
    "expired": "expired",
    "outside_hours": "outside their hours",
    "wrong_door": "not their door",
    "unknown_badge": "badge not known",
    "not_enrolled": "not enrolled yet",
    "no_members": "nobody enrolled",
    "interrupted": "interrupted",
    "fault": "fault",
}
_STATUS_BADGES = {
    None: ("good", "Active"),
    "disabled": ("bad", "Disabled"),
    "expired": ("bad", "Expired"),
    "outside_hours": ("plain", "Outside hours"),
}


def _status_badge(member: Member, concern: Concern | None) -> tuple[str, str]:
    """Returns the CSS class and the word for a member's status. Being limited to other doors still counts as active."""
    barred = member.barred if member.barred in _STATUS_BADGES else member.permit.reason_to_deny(time.time())
    if barred in ("disabled", "expired"):
        return _STATUS_BADGES[barred]
    if not member.voiceprints:
        return "plain", "To enrol"
    return ("warn", concern.label) if concern else _STATUS_BADGES[barred]


def _describe_entry(entry: Entry) -> str:
    if entry.kind == "change":
        return entry.what
    return REASONS.get(entry.what) or entry.what.replace("_", " ")


def _day(when: float) -> str:
    day = date.fromtimestamp(when)
    return {0: "Today", 1: "Yesterday"}.get((date.today() - day).days) or f"{day:%a} {day.day} {day:%b %Y}"


def _with_code(message: str) -> Markup:
    """Escapes a message, and marks as code the commands that the library puts between backticks."""
    parts = enumerate(message.split("`") if message.count("`") % 2 == 0 else [message])
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else escape(part) for at, part in parts)


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    "DAYS": DAYS,
    "NO_SPAN": HoursFields(),
    "OUTCOMES": OUTCOMES,
    "REASONS": REASONS,
    "limits": forms,
    "AUDIO_SUFFIXES": SUFFIXES,  # iOS hides a file from the picker unless its suffix is listed.
}
_templates.filters |= {
    "clock": lambda when: f"{datetime.fromtimestamp(when):%H:%M:%S}",
    "counted": counted,
    "day": _day,
    "sentence": as_sentence,
    "status_badge": _status_badge,
    "describe_entry": _describe_entry,
    "explanation": explanation,
    "with_code": _with_code,
}


def render(template: str, status: int = 200, **values: object) -> HTMLResponse:
    """Renders a template by its name. What the base template needs defaults to a signed-out page without messages."""
    defaults: dict[str, object] = {"csrf": None, "notices": [], "error": None, "under_way": None}
    return HTMLResponse(_templates.get_template(f"{template}.html").render(defaults | values), status)
