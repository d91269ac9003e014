"""The list of commands."""

import pkgutil
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_group

from voicegate import __version__

_PANELS = {
    "Start here": {"demo": "demo:demo", "enroll": "enrol:enroll", "run": "run:run", "watch": "watching:watch"},
    "Members": {
        "list": "members:list_members",
        "allow": "members:allow",
        "expire": "members:expire",
        "disable": "members:disable",
        "enable": "members:enable",
        "rename": "members:rename",
        "remove": "members:remove",
        "clear-lockout": "members:clear_lockout",
        "migrate": "members:migrate",
    },
    "Tuning": {
        "verify": "verify:verify",
        "evaluate": "tuning:evaluate",
        "tune": "tuning:tune",
        "unlearn": "unlearn:unlearn",
    },
    "Records": {
        "log": "log:log",
        "backup": "backups:backup",
        "restore": "backups:restore",
        "export": "backups:export",
        "import": "backups:import_members",
    },
    "At the door": {"request": "request:request", "lock": "lock:lock", "kiosk": "kiosk:kiosk", "mqtt": "mqtt:mqtt"},
    "A building": {"console": "console:app", "building": "building:app"},
    "Set-up": {
        "config": "setup:config",
        "model": "setup:model",
        "doctor": "doctor:doctor",
        "trust-clock": "setup:trust_clock",
        "keys": "keys:app",
        "service": "service:app",
    },
}
_COMMANDS = {name: (panel, place) for panel, commands in _PANELS.items() for name, place in commands.items()}


class _Commands(TyperGroup):
    """Loads only the command that is asked for, so that the lock's process holds no web server and no model."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _COMMANDS:
            self.commands = dict.fromkeys(_COMMANDS, self)  # typer suggests the nearest of these names
            return None
        panel, place = _COMMANDS[cmd_name]
        found, holder = pkgutil.resolve_name(f"voicegate.cli.{place}"), typer.Typer()
        if isinstance(found, typer.Typer):
            holder.add_typer(found, name=cmd_name, rich_help_panel=panel)
        else:
            holder.command(cmd_name, rich_help_panel=panel)(found)
        command = get_group(holder).commands[cmd_name]
        for each in (command, *getattr(command, "commands", {}).values()):
            each.params += [option for option in self.params if option.name == "config"]
        return command


def _note_config(context: typer.Context, path: Path | None) -> None:
    if path:
        context.meta["config"] = path


app = typer.Typer(cls=_Commands, add_completion=False, pretty_exceptions_enable=False, invoke_without_command=True)


@app.callback()
def options(
    context: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", callback=_note_config, expose_value=False, help="The config file."),
    ] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A voice gate for a door or kiosk: microphone in, accept or reject out over ZeroMQ."""
    if version or context.invoked_subcommand is None:
        print(f"voicegate {__version__}" if version else context.get_help())
        raise typer.Exit
