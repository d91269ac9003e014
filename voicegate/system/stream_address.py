"""This module checks the address of a network microphone, and puts its password in only at the last moment."""

import re
from urllib.parse import quote, urlsplit

from voicegate.errors import ConfigError

PASSWORD = "{password}"
"""Some cameras take a password or a token in the path. This stands in its place."""
_PASSWORD_IN_PATH = re.compile(r"(?i)(pass(word|wd)?|pwd?|token|secret)=(?!\{password\})[^&_/]")


class StreamAddress(str):
    """A stream address is an rtsp:// or rtsps:// URL that holds no password, and so may be shown anywhere."""


def stream_address(text: str) -> StreamAddress:
    """Raises `ValueError` with what is wrong. The message never repeats the text, which may hold a password."""
    scheme, found, rest = text.strip().partition("://")
    if scheme.lower() not in ("rtsp", "rtsps") or not found or re.search(r"[\s\x00-\x1f]", rest):
        raise ValueError("expected rtsp://HOST/PATH, with no spaces")
    rest = rest.replace(f":{PASSWORD}@", "@", 1)  # The password goes there anyway.
    # A password may hold any sign, so anything from a colon to a later @ is taken for one.
    if re.match(r"[^/]*:.*@", rest) or _PASSWORD_IN_PATH.search(rest):
        raise ValueError("it holds a password; take that out, and put it in the file that password_file names")
    try:
        parts = urlsplit(address := f"{scheme.lower()}://{rest}")
        is_whole = parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole:
        raise ValueError("expected rtsp://HOST/PATH or rtsp://HOST:PORT/PATH")
    return StreamAddress(address)


def with_password(address: StreamAddress, password: str) -> str:
    """Returns the URL to connect to. It must reach no log and no error."""
    if PASSWORD in address:
        return address.replace(PASSWORD, quote(password, safe=""))
    if not (parts := urlsplit(address)).username:
        raise ConfigError(f"A password needs a user; write the source as rtsp://USER@{parts.netloc}{parts.path}.")
    user, _, host = parts.netloc.rpartition("@")
    return address.replace(parts.netloc, f"{user}:{quote(password, safe='')}@{host}", 1)
