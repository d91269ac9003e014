"""This module lists every command, and imports a command's module only when that command is asked for."""

import pkgutil
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_group

from voicegate import __version__
from voicegate.errors import VoicegateError

_PANELS = {
    "Start here": {"demo": "setup:demo", "enroll": "enrol:enroll", "run": "door:run", "watch": "watch:watch"},
    "Members": {
        "list": "members:list_members",
        "allow": "access:allow",
        "expire": "members:expire",
        "disable": "members:disable",
        "enable": "members:enable",
        "rename": "members:rename",
        "remove": "members:remove",
        "data": "privacy:data",
        "erase": "privacy:erase",
        "clear-lockout": "members:clear_lockout",
        "migrate": "members:migrate",
    },
    "Tuning": {
        "verify": "tuning:verify",
        "evaluate": "tuning:evaluate",
        "tune": "tuning:tune",
        "unlearn": "tuning:unlearn",
    },
    "Records": {
        "log": "records:log",
        "backup": "records:backup",
        "backup-key": "records:backup_key",
        "restore": "records:restore",
        "export": "records:export",
        "import": "records:import_members",
    },
    "At the door": {
        "request": "door:request",
        "lock": "door:lock",
        "reader": "door:reader",
        "kiosk": "door:kiosk",
        "mqtt": "door:mqtt",
    },
    "A building": {"console": "console:app", "building": "building:app"},
    "Set-up": {
        "config": "setup:config",
        "model": "setup:model",
        "prompts": "prompts:app",
        "status": "setup:status",
        "doctor": "setup:doctor",
        "trust-clock": "setup:trust_clock",
        "keys": "keys:app",
        "service": "service:app",
    },
}
"""Each panel of --help maps its commands to `module:name` in this package, which is a function or a Typer group."""
_COMMANDS = {name: (panel, location) for panel, commands in _PANELS.items() for name, location in commands.items()}
_AT_ONE_GATE = ("run", "enroll", "verify", "watch", "request", "kiosk", "mqtt", "doctor", "prompts", "config")
"""These commands take --gate. The others work on the store, which a box's gates share."""


class _LazyCommands(TyperGroup):
    """This group imports commands on demand, so that each starts quickly and holds only the libraries it needs."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _COMMANDS:
            # Typer suggests the nearest key of `commands` for a mistyped name. It does not use the values.
            self.commands = dict.fromkeys(_COMMANDS, self)
            return None
        panel, location = _COMMANDS[cmd_name]
        found = pkgutil.resolve_name(f"voicegate.cli.{location}")
        # Typer builds commands only as part of an application, so a temporary one holds this command.
        holder = typer.Typer()
        if isinstance(found, typer.Typer):
            holder.add_typer(found, name=cmd_name, rich_help_panel=panel)
        else:
            holder.command(cmd_name, rich_help_panel=panel)(found)
        command = get_group(holder).commands[cmd_name]
        # Every command and subcommand takes --config too, so that it may come before or after the command's name.
        shared = ("config", "gate") if cmd_name in _AT_ONE_GATE else ("config",)
        for each in (command, *getattr(command, "commands", {}).values()):
            each.params += [option for option in self.params if option.name in shared]
        return command


def _remember(context: typer.Context, option: typer.CallbackParam, value: object) -> None:
    if value:
        context.meta[str(option.name)] = value


app = typer.Typer(cls=_LazyCommands, add_completion=False, pretty_exceptions_enable=False, invoke_without_command=True)


@app.callback()
def options(
    context: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", callback=_remember, expose_value=False, help="The config file."),
    ] = None,
    gate: Annotated[
        str | None,
        typer.Option(metavar="NAME", callback=_remember, expose_value=False, help="A further doorbell of this box."),
    ] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A voice gate for a door or kiosk: microphone in, accept or reject out over ZeroMQ."""
    if version or context.invoked_subcommand is None:
        print(f"voicegate {__version__}" if version else context.get_help())
        raise typer.Exit
    if context.meta.get("gate") and context.invoked_subcommand not in _AT_ONE_GATE:
        raise VoicegateError(f"`{context.invoked_subcommand}` is not for one gate of a box; leave --gate out.")
