"""This module speaks systemd's notify protocol, for the services that report readiness and feed a watchdog."""

import contextlib
import os
import socket


def notify(message: str) -> None:
    """Sends a message such as "READY=1" to systemd. It does nothing outside a service, and never blocks or fails."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, contextlib.suppress(OSError):
            sender.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)


def logs_to_journal() -> bool:
    """Whether standard error goes to systemd's journal. No name is written there, since none can be erased from it."""
    with contextlib.suppress(OSError):
        stream = os.fstat(2)
        return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    return False


def loggable(name: str | None) -> str | None:
    """Returns a member's name for a message, or words that stand for it if that goes to the journal."""
    return "a member" if name and logs_to_journal() else name


def is_network_closed() -> bool:
    """Whether this process may open no network socket, as in the gate's unit unless its settings need one."""
    try:
        socket.socket(socket.AF_INET).close()
    except OSError:
        return True
    return False
