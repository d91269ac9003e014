"""These tests run the client and the lock against a publisher that the test controls, and against the real daemon."""

import asyncio
import sys
import time

import pytest

from tests.fake_gate import FakeGate
from tests.parts import PROJECT, assert_refused, eventually, need, program, voice
from voicegate import VoicegateError
from voicegate.client import AsyncClient, Client, Decision, Quiet, Status


@pytest.fixture
def fake(site):
    with FakeGate(site) as gate:
        yield gate


@pytest.fixture
def pass_time(monkeypatch):
    """Moves this process's clocks on, as if it had been paused. The wall clock may step as well."""
    ahead, real_wall, real_steady = [0, 0], time.time, time.clock_gettime
    monkeypatch.setattr(time, "time", lambda: real_wall() + ahead[0])
    monkeypatch.setattr(time, "clock_gettime", lambda clock: real_steady(clock) + ahead[1])

    def move(seconds, step=0):
        ahead[:] = ahead[0] + seconds + step, ahead[1] + seconds

    return move


def test_the_client_drops_what_is_expired_repeated_or_malformed(site, fake, pass_time):
    dropped = []
    with Client(site.endpoint, on_drop=dropped.append) as client:
        fake.await_subscriber()
        fake.decide(speaker="first")
        fake.decide(seq=1)
        fake.decide(age=3)
        fake.decide(age=-60)
        fake.decide(expires=float("inf"))
        fake.decide(v=2)
        fake.socket.send_multipart([b"decision", b"[]"])
        fake.socket.send(b"decision")
        fake.decide(speaker="last", live=False)
        first, last = client.receive(5), client.receive(5)
        assert (first.speaker, last.speaker, len(dropped)) == ("first", "last", 7)
        assert (first.should_unlock(), last.should_unlock(), last.should_unlock(require_live=False)) == (
            True,
            False,
            True,
        )
        pass_time(3.1)
        assert isinstance(client.receive(10), Quiet)
        assert client.quiet
        assert first.why_not_unlock() == "it has expired"
        fake.decide(boot="restarted", seq=1)
        assert isinstance(client.receive(5), Decision)
        assert not client.quiet
        fake.decide(boot="restarted", speaker="next")
        assert next(client.decisions()).should_unlock()


def test_the_gates_uptime_exposes_a_delay_that_wall_clocks_hide(site, fake):
    with Client(site.endpoint) as client:
        fake.await_subscriber()
        fake.decide(uptime=1000, speaker="prompt")
        fake.decide(uptime=990, speaker="delayed")
        assert client.receive(5).speaker == "prompt"
        assert client.receive(0.2) is None


def command_lock(site, **settings):
    """Starts a lock whose command records each speaker. Returns it, and a function that lists those speakers."""
    opened = site.folder / "opened"
    opened.touch()
    record = f"import os; print(os.environ['VOICEGATE_SPEAKER'], file=open({str(opened)!r}, 'a'))"
    lock = site.set(lock={"command": [sys.executable, "-c", record], **settings}).start("lock").expect("Ready")
    return lock, lambda: opened.read_text().splitlines()


def test_the_lock_opens_only_on_a_fresh_unseen_live_accept_and_says_why_not(site, fake):
    lock, opened = command_lock(site)
    fake.await_subscriber()
    fake.decide(live=False)
    fake.decide(live="yes")
    fake.decide(age=3)
    fake.decide(seq=1)
    fake.decide(decision="reject", speaker=None)
    fake.decide(speaker="$(reboot); x")
    lock.expect("Unlocked")
    assert opened() == ["$(reboot); x"]
    for reason in ("could be a recording", "expired", "seen before"):
        assert reason in lock.output


@pytest.mark.parametrize("step", [0, -3.5, -3600])
@pytest.mark.parametrize("with_uptime", [True, False])
def test_a_paused_client_drops_the_old_accept_even_if_the_clock_stepped_back(site, fake, pass_time, step, with_uptime):
    def decide(speaker):
        fake.decide(speaker=speaker, **{"uptime": time.clock_gettime(time.CLOCK_BOOTTIME)} if with_uptime else {})

    dropped = []
    with Client(site.endpoint, on_drop=dropped.append) as client:
        fake.await_subscriber()
        decide("before")
        assert client.receive(5).speaker == "before"
        decide("old")
        pass_time(3.5, step)
        eventually(lambda: not isinstance(client.receive(0.01), Decision) and dropped)
        assert "expired" in dropped[0]
        for _ in range(4):
            pass_time(0.3)
            client.receive(0)
        decide("new")
        assert next(client.decisions()).speaker == "new"


def test_a_paused_lock_ignores_a_real_gates_old_accept(door, step_clock):
    gate, subscriber = door.set(publish={"valid_seconds": 1}).gate()
    lock, opened = command_lock(door, require_live=False)
    subscriber.during(1)  # The lock says "Ready" before its subscription has reached the gate.
    lock.pause()
    gate.hear(voice("ada-try"))
    subscriber.next("decision", speaker="ada")
    time.sleep(1.2)
    step_clock(-1.2)
    lock.resume()
    lock.expect("expired")
    time.sleep(1.4)
    gate.hear(voice("ben-try"))
    lock.expect("Unlocked")
    assert opened() == ["ben"]


def test_the_client_reconnects_after_an_oversized_message(site, fake, pass_time):
    with Client(site.endpoint) as client:
        fake.await_subscriber()
        fake.decide(speaker="x" * 100_000)
        assert client.receive(0.1) is None
        pass_time(6)
        assert isinstance(client.receive(1), Quiet)
        fake.await_subscriber()
        fake.decide()
        assert client.receive(5).speaker == "ada"


def test_the_lock_refuses_an_endpoint_where_anyone_could_pose_as_the_gate(site, fake):
    assert_refused(site.run("lock"), "[lock] pin")
    site.set(lock={"command": ["true"]})
    (site.folder / "run").chmod(0o777)
    assert_refused(site.run("lock"), "Other users can write")
    assert_refused(site.set(publish={"endpoint": "tcp://127.0.0.1:1"}).run("lock"), "CURVE")


def test_the_asyncio_client_lets_other_tasks_run_and_asks_for_a_code(door):
    door.set(gate={"mode": "challenge"}, challenge={"seconds": 2}).gate(codes=["402738"])

    async def visit():
        async with AsyncClient(door.endpoint) as client:
            assert isinstance(await client.receive(), Status)
            assert await client.request_attempt() == {"ok": True}
            waiting, ticks = asyncio.ensure_future(anext(client.decisions())), 0
            while not waiting.done():
                ticks += await asyncio.sleep(0.05, 1)
            return waiting.result().reason, ticks

    reason, ticks = asyncio.run(visit())
    assert (reason, ticks > 10) == ("timeout", True)


def test_the_node_example_unlocks_only_for_a_fresh_live_accept(site):
    example = PROJECT / "examples/node/subscriber.mjs"
    need((example.parent / "node_modules").is_dir(), "`npm install` in examples/node")
    with FakeGate(site) as gate:
        node = site.spawn(program("node"), example, site.endpoint)
        assert gate.socket.poll(40_000)
        for fields in ({"age": 60}, {"live": False}, {"speaker": "ben"}):
            gate.decide(**fields)
        lines = node.expect("unlock").output.splitlines()
    assert [line.split()[0] for line in lines] == ["ignored:", "recognised", "unlock"]
    assert lines[-1] == "unlock for ben"


def test_one_topic_may_be_given_as_text_and_a_closed_client_says_so(door):
    async def close_while_waiting():
        client = AsyncClient(door.endpoint, topics="decision")
        waiting = asyncio.create_task(client.receive())
        await asyncio.sleep(0.1)
        client.close()
        await waiting

    door.gate()
    with Client(door.endpoint, topics="status") as client:
        assert isinstance(client.receive(10), Status)
    with pytest.raises(VoicegateError, match="closed"):
        asyncio.run(close_while_waiting())
