"""This module lists every command, and imports a command's module only when that command is asked for."""

import copy
import pkgutil
from pathlib import Path
from typing import NamedTuple

import click

from voicegate import __version__
from voicegate.errors import VoicegateError

EXIT_INTERRUPTED = 130
"""Shells report a program that Ctrl-C ended as 128 plus the number of SIGINT."""


class _Entry(NamedTuple):
    location: str
    """This is `module:name` in this package."""
    summary: str
    """The list of commands shows this, so that it need not import them."""


_SECTIONS = {
    "Start here": {
        "demo": _Entry("setup:demo", "Try it with synthetic voices."),
        "enroll": _Entry("enrol:enroll", "Enrol a member, or a folder of people."),
        "run": _Entry("door:run", "Run the gate."),
        "watch": _Entry("watch:watch", "Show a running gate live."),
    },
    "Members": {
        "list": _Entry("members:list_members", "Show who is enrolled."),
        "allow": _Entry("access:allow", "Set dates, hours, doors and badges, or read a sheet."),
        "expire": _Entry("members:expire", "Set a member's last day."),
        "disable": _Entry("members:disable", "Turn a member away."),
        "enable": _Entry("members:enable", "Let them in again."),
        "rename": _Entry("members:rename", "Give a member another name."),
        "remove": _Entry("members:remove", "Remove a member and their voiceprints."),
        "data": _Entry("privacy:data", "Print all that is held on a person."),
        "erase": _Entry("privacy:erase", "Remove a person and every trace of their names."),
        "clear-lockout": _Entry("members:clear_lockout", "End a lockout."),
        "migrate": _Entry("members:migrate", "Finish a move to another speaker model."),
    },
    "Tuning": {
        "verify": _Entry("tuning:verify", "Judge recordings as the gate would."),
        "evaluate": _Entry("tuning:evaluate", "Measure who gets in, on a folder of recordings."),
        "tune": _Entry("tuning:tune", "Recommend how strict to be."),
        "unlearn": _Entry("tuning:unlearn", "Forget what the door has learnt."),
    },
    "Records": {
        "log": _Entry("log:log", "Show decisions, alerts and changes."),
        "backup": _Entry("copies:backup", "Copy the whole store."),
        "backup-key": _Entry("copies:backup_key", "Encrypt later backups."),
        "restore": _Entry("copies:restore", "Bring back the members of a backup."),
        "export": _Entry("copies:export", "Write members to a file, for another gate."),
        "import": _Entry("copies:import_members", "Add the members of an export."),
    },
    "At the door": {
        "request": _Entry("door:request", "Start an attempt, as a button or a badge does."),
        "lock": _Entry("door:lock", "Open the door on each accept."),
        "reader": _Entry("door:reader", "Read badges from a USB reader or keypad."),
        "kiosk": _Entry("door:kiosk", "Serve a screen for the door."),
        "mqtt": _Entry("door:mqtt", "Bridge the gate to MQTT and Home Assistant."),
    },
    "A building": {
        "console": _Entry("console:console", "Serve the owner's web console."),
        "building": _Entry("building:app", "Share members between doors."),
    },
    "Set-up": {
        "config": _Entry("setup:config", "Show the settings in force."),
        "model": _Entry("setup:model", "Fetch the speaker model."),
        "prompts": _Entry("prompts:app", "Record the spoken prompts."),
        "status": _Entry("setup:status", "Show whether everything is running."),
        "doctor": _Entry("setup:doctor", "Check the sound, the store, the clock and the relay."),
        "trust-clock": _Entry("setup:trust_clock", "Declare the clock right."),
        "keys": _Entry("keys:app", "Manage who may subscribe over the network."),
        "service": _Entry("service:app", "Install or remove the systemd services."),
    },
}
_COMMANDS = {name: entry for section in _SECTIONS.values() for name, entry in section.items()}
_AT_ONE_GATE = ("run", "enroll", "verify", "watch", "request", "kiosk", "mqtt", "doctor", "prompts", "config")
"""These commands take --gate. The others work on the store, which a box's gates share."""


class _LazyCommands(click.Group):
    """This group imports commands on demand, so that each starts quickly and holds only the libraries it needs."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            # Click suggests the nearest key of `commands` for a mistyped name. It does not use the values.
            self.commands = dict.fromkeys(_COMMANDS, self)
            return None
        # Every command and subcommand takes --config too, so that it may come before or after the command's name.
        shared = ("config", "gate") if cmd_name in _AT_ONE_GATE else ("config",)
        options = [option for option in self.params if option.name in shared]
        return _with_options(pkgutil.resolve_name(f"voicegate.cli.{_COMMANDS[cmd_name].location}"), options)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), entry.summary) for name, entry in section.items()])


def _with_options(command: click.Command, options: list[click.Parameter]) -> click.Command:
    command = copy.copy(command)
    command.params = [*command.params, *options]
    if isinstance(command, click.Group):
        command.commands = {name: _with_options(each, options) for name, each in command.commands.items()}
    return command


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    if value:
        context.meta[str(option.name)] = value


@click.group(cls=_LazyCommands, invoke_without_command=True)
@click.option("--config", type=Path, metavar="FILE", callback=_remember, expose_value=False, help="The config file.")
@click.option("--gate", metavar="NAME", callback=_remember, expose_value=False, help="A further doorbell of this box.")
@click.version_option(__version__, message="voicegate %(version)s", help="Print the version.")
@click.pass_context
def app(context: click.Context) -> None:
    """A voice gate for a door or kiosk: microphone in, accept or reject out over ZeroMQ."""
    if context.invoked_subcommand is None:
        print(context.get_help())
    elif context.meta.get("gate") and context.invoked_subcommand not in _AT_ONE_GATE:
        raise VoicegateError(f"`{context.invoked_subcommand}` is not for one gate of a box; leave --gate out.")
