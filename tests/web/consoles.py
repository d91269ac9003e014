"""These helpers run a real console in the test's own process, and visit it without a browser."""

import re
import threading
from contextlib import contextmanager

import argon2
import httpx

from tests.parts import PATIENCE, free_port
from voicegate.system.config_file import load_settings
from voicegate.web.console import password
from voicegate.web.console.app import serve_console
from voicegate.web.console.state import Console

PASSWORD = "correct horse battery"


def set_quick_password(site, text=PASSWORD):
    """Sets a password that is quick to check. An Argon2 hash records its own cost, and this one's is the lowest."""
    with site.open() as gate:
        hashed = argon2.PasswordHasher(1, 8, 1).hash(text)
        gate.door.members(create=True).database.set_setting(password.CONSOLE_PASSWORD, hashed)


@contextmanager
def console_at(site, **parts):
    """Serves the site's console, and yields its URL. Keyword arguments replace parts of `Console`."""
    set_quick_password(site.set(console={"port": free_port()}))
    console = Console(load_settings(site.config), **parts)
    with serve_console(console) as url, console.open_gate() as gate:
        follower = threading.Thread(target=console.monitor.follow, args=[gate, console.streams])
        follower.start()
        try:
            yield url.removesuffix("/")
        finally:
            console.streams.close()
            follower.join()


class Visitor(httpx.Client):
    """This HTTP client keeps cookies, and sends the Origin header and the CSRF token as a browser would."""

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


def press(page, name):
    page.locator("a, button, summary").get_by_text(name, exact=True).click()
