"""A real console in the test's own process, and a visitor without a browser."""

import re
import threading
from contextlib import contextmanager

import argon2
import httpx

from tests.parts import PATIENCE, free_port
from voicegate.system.config_file import load_settings
from voicegate.web.console import password
from voicegate.web.console.app import opened
from voicegate.web.console.state import Console

PASSWORD = "correct horse battery"


def set_quick_password(site, text=PASSWORD):
    """A hash carries its own cost, and this one has next to none."""
    with site.open() as gate:
        hashed = argon2.PasswordHasher(1, 8, 1).hash(text)
        gate.door.members(create=True).database.set_setting(password.CONSOLE_PASSWORD, hashed)


@contextmanager
def console_at(site, **parts):
    set_quick_password(site.set(console={"port": free_port()}))
    console = Console(load_settings(site.config), **parts)
    with opened(console) as url, console.open_gate() as gate:
        follower = threading.Thread(target=console.monitor.follow, args=[gate, console.streams])
        follower.start()
        try:
            yield url.removesuffix("/")
        finally:
            console.streams.close()
            follower.join()


class Visitor(httpx.Client):
    def __init__(self, url, address="127.0.0.1", verify=False):
        transport = httpx.HTTPTransport(verify=verify, local_address=address)
        super().__init__(base_url=url, headers={"Origin": url}, transport=transport, timeout=PATIENCE)

    def sign_in(self, text=PASSWORD):
        return self.post("/sign-in", data={"password": text})

    def submit(self, path, files=None, **fields):
        csrf = re.search('name="csrf" value="(.*?)"', self.get("/members").text)[1]
        return self.post(path, data={"csrf": csrf} | fields, files=files)

    @property
    def is_signed_in(self):
        return self.get("/members").status_code == 200
