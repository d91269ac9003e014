"""These tests check, over real sockets, who gets into the console and what it refuses."""

import json
import ssl
import tempfile
import unicodedata
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.datastructures import FormData

from tests.parts import Clock, assert_refused, free_port, voice
from tests.web.consoles import PASSWORD, Visitor, console_at, set_quick_password
from voicegate.errors import MemberError, VoicegateError
from voicegate.store.access import AccessChange
from voicegate.store.hours import Hours
from voicegate.store.permit import Permit
from voicegate.web.console import password, sessions, throttle
from voicegate.web.console.forms import MAX_UPLOAD_BYTES, EnrolmentForm, RulesForm
from voicegate.web.console.pages import doors, enrol, log, members


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def url(door, clock):
    with console_at(door, sessions=sessions.ConsoleSessions(clock), throttle=throttle.SignInThrottle(clock)) as url:
        yield url


@pytest.fixture
def owner(url):
    with Visitor(url) as visitor:
        assert visitor.sign_in().status_code == 303
        yield visitor


def test_from_no_password_to_https_by_the_commands(site):
    site.set(console={"port": (port := free_port())})
    assert_refused(site.run("console"), "voicegate console password")
    typed = "Sésame, ouvre-toi"
    assert site.run("console", "password", stdin=f"\ufeff{unicodedata.normalize('NFD', typed)}\r\n").returncode == 0
    with site.open() as gate:
        assert password.stored_hash(gate).startswith("$argon2id$")
        for bad in ("short", "x" * 201, "t\0w\0o\0 \0b\0y\0t\0e\0s"):
            with pytest.raises(VoicegateError):
                password.set_password(gate, bad)
    assert_refused(site.set(console={"host": "0.0.0.0"}).run("console"), "voicegate console tls")
    site.set(console={"host": None})
    assert_refused(site.run("console", "tls", "--name", "https://door"), "not a host name")
    assert f"https://door.example:{port}/" in site.ok("console", "tls", "--name", "Door.example")
    cert, key = site.folder / "console.pem", site.folder / "console.key"
    assert key.stat().st_mode & 0o777 == 0o600
    assert_refused(site.run("console", "tls", "--cert", cert, "--key", cert), "not the unencrypted PEM key")
    config = site.config.read_text()
    assert 'host = "0.0.0.0"' in config
    site.config.write_text(config.replace("0.0.0.0", "127.0.0.1"))  # Tests listen on loopback only.

    console = site.start("console").expect("Ready")
    with Visitor(f"https://127.0.0.1:{port}", verify=ssl.create_default_context(cafile=cert)) as visitor:
        cookies = visitor.sign_in(typed).headers.get_list("Set-Cookie")
        assert [all(word in each for word in ("__Host-", "Secure", "HttpOnly")) for each in cookies] == [True, True]
        assert "Nobody is enrolled" in visitor.get("/members").text
        for name, status in (("door.example", 200), ("other.example", 403)):
            assert (
                visitor.get("/static/icon.svg", headers={"Host": name, "Origin": f"https://{name}"}).status_code
                == status
            )
        with visitor.stream("GET", "/live"):
            console.terminate()
            assert console.finished() == 0
    cert.write_text("someone else's")
    assert_refused(site.run("console", "tls"), "of your own")


def test_no_page_and_no_change_without_a_session_its_token_and_its_origin(url, owner, gate):
    query, before = f"?{urlencode({'id': gate.member('ada').uid})}", gate.log()
    with Visitor(url) as outsider:
        for route in [*doors.ROUTES, *members.ROUTES, *enrol.ROUTES, *log.ROUTES]:
            method = "POST" if "POST" in route.methods else "GET"
            answer = outsider.request(method, route.path + query)
            assert answer.status_code == 401 or answer.headers["Location"].startswith("/sign-in")
            if method == "POST":
                assert owner.post(route.path + query, data={"csrf": "é"}).status_code == 403
    for headers in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert owner.post("/sign-in", headers=headers, data={"password": PASSWORD}).status_code == 403
    assert owner.get("/log", headers={"Host": "a.example", "Origin": "http://a.example"}).status_code == 403
    assert "frame-ancestors 'none'" in owner.get("/no-such-page").headers["Content-Security-Policy"]
    assert gate.log() == before
    assert owner.submit("/member/disable" + query).status_code == 303
    assert gate.log()[-1][1:8] == ("change", "ada", "disabled", None, None, "front", "console")


def test_a_session_ends(owner, clock, door):
    clock.now += sessions.IDLE_TIMEOUT - 1
    assert owner.get("/overview").status_code == 200  # This passive request does not count as use.
    clock.now += 1
    assert not owner.is_signed_in

    owner.sign_in()
    for _ in range(23):
        clock.now += sessions.ABSOLUTE_TIMEOUT / 24
        assert owner.is_signed_in
    clock.now += sessions.ABSOLUTE_TIMEOUT / 24
    assert not owner.is_signed_in

    owner.sign_in()
    cookies = dict(owner.cookies)
    owner.submit("/sign-out")
    owner.cookies = cookies
    assert not owner.is_signed_in

    owner.cookies.clear()
    owner.sign_in()
    with owner.stream("GET", "/live") as live:
        lines = live.iter_lines()
        assert isinstance(json.loads(next(lines).removeprefix("data:")), dict)
        set_quick_password(door, "another password")
        assert not owner.is_signed_in
        assert len(list(lines)) < 20


def test_guessing_is_slowed_and_shuts_out_only_the_guesser(url, owner, clock, door, gate):
    owner.submit("/sign-out")
    with Visitor(url) as guesser, Visitor(url, "127.0.0.2") as neighbour:
        assert [guesser.sign_in("wrong").status_code for _ in range(6)] == [401] * 5 + [429]
        assert guesser.sign_in().headers["Retry-After"] == "30"
        assert [entry.what for entry in gate.log(outcome="alert")] == ["wrong console passwords from 127.0.0.1"]
        assert neighbour.sign_in().status_code == 303
        assert owner.sign_in().status_code == 303  # A known browser gets in from the guesser's address.
        clock.now += 30
        assert guesser.sign_in("wrong").status_code == 401
        assert "try again in 1 minute" in guesser.sign_in().text
        set_quick_password(door)
        assert guesser.sign_in().status_code == 303


def test_many_addresses_share_one_allowance(clock):
    limit = throttle.SignInThrottle(clock)
    waits = [limit.begin_try(f"address {number}", False, "hash") for number in range(100)]
    assert waits.count(0) == throttle.UNKNOWN_TRIES_PER_MINUTE
    assert limit.begin_try("the owner's phone", True, "hash") == 0
    assert throttle.is_known_browser(cookie := throttle.browser_cookie("hash"), "hash")
    assert not any(
        throttle.is_known_browser(each, "hash") for each in ("", ".", f"0{cookie}", "é", throttle.browser_cookie("old"))
    )


def test_an_upload_stays_in_memory_and_a_bad_one_is_explained(owner, gate, monkeypatch):
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", lambda _: pytest.fail("it went to the disk"))

    def upload(content, **fields):
        fields = {"name": "cy", "source": "upload", "consent": "on"} | fields
        return owner.submit("/enrol", {"recording": ("memo.wav", content)}, **fields)

    memo = voice("ada-enrol").read_bytes()
    for answer, status, words in [
        (upload(b"not audio " * 200_000), 400, "memo.wav"),
        (upload(bytes(MAX_UPLOAD_BYTES + 100_000)), 413, "at most 25 MB"),
        (upload(voice("ada-try").read_bytes()), 400, "Too little speech"),
        (upload(memo, consent=""), 400, "ask for the person"),
        (upload(memo, name="ADA"), 400, "already enrolled"),
        (upload(memo, name="\u200b"), 400, "invisible"),
        (upload(memo, span="0", start0="09:00", end0="17:00"), 400, "tick their days"),
        (owner.submit("/enrol", name="cy", source="upload", consent="on"), 400, "No recording"),
        (owner.post("/sign-in", content=iter([b"password=x"])), 411, "how long"),
        (owner.sign_in("x" * 70_000), 413, "too long"),
        (owner.get("/log?since=soon&page=²"), 400, "is not a time"),
        (owner.get("/member?id=gone"), 404, "not enrolled"),
    ]:
        assert (answer.status_code, words in answer.text) == (status, True), answer.text
    assert [member.name for member in gate.members()] == ["ada", "ben"]


def test_recording_again_extends_a_member_and_brings_back_nobody(owner, gate):
    gate.allow("ada", hours="Tue")
    ada, memo = gate.member("ada"), {"recording": ("memo.ogg", voice("ada-enrol").read_bytes())}
    owner.submit(f"/enrol?id={ada.uid}", memo, source="upload", consent="on")
    assert (gate.member("ada").voiceprints, gate.member("ada").permit) == (2, ada.permit)
    enrolment = (form := EnrolmentForm("ada", "agreed", ada.uid, "replace")).begin(gate)
    enrolment.add(voice("ada-enrol"))
    gate.remove("ada")
    with pytest.raises(MemberError, match="removed"):
        form.finish(enrolment)


def test_an_old_page_undoes_no_newer_rule(owner, gate):
    ada = gate.member("ada")
    shown = RulesForm.of(ada.permit, None).digest
    gate.expire("ada", "2020-01-01")
    answer = owner.submit(f"/member/allow?id={ada.uid}", shown=shown)
    assert (answer.status_code, "changed while" in answer.text, gate.member("ada").barred) == (400, True, "expired")


minutes = st.integers(0, 1439)
spans = st.builds(Hours, st.frozensets(st.integers(0, 6), min_size=1), minutes, minutes.map(lambda end: end or 1440))


@given(st.lists(spans.filter(lambda span: span.start != span.end), unique=True, max_size=4))
def test_saving_the_rules_untouched_changes_no_hours(hours):
    shown = RulesForm.of(permit := Permit(hours=tuple(hours)), None)
    fields = []
    for row, span in enumerate(shown.spans):
        fields += [("span", str(row)), (f"start{row}", span.start), (f"end{row}", span.end)]
        fields += [(f"days{row}", day) for day in span.days]
    assert RulesForm.read(FormData(fields)).change_from(RulesForm.of(permit, None)) == AccessChange()


@pytest.mark.parametrize(
    "fields",
    [
        {"span": "0", "days0": "Tue", "start0": "09:00"},
        {"span": "0", "days0": "Tue", "start0": "09:00", "end0": "09:00"},
        {"until_time": "17:00"},
        {"doors": "some"},
    ],
)
def test_rules_that_are_half_filled_in_are_refused(fields):
    rules = RulesForm.read(FormData(fields))
    with pytest.raises(MemberError):
        rules.change_from(RulesForm())
