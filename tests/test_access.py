"""Dates and weekly hours."""

import json
import time
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parts import assert_refused, voice
from voicegate import MemberError
from voicegate.store.hours import Hours
from voicegate.store.permit import Permit

ADA = voice("ada-try")
MONDAY = datetime(2029, 1, 1)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("Tue 06:00-09:00", "Tue 06:00-09:00"),
        ("  TUESDAY 6:00 \u2013 9:00 ", "Tue 06:00-09:00"),
        ("mon - fri 22:00-06:00", "Mon-Fri 22:00-06:00"),
        ("Sat, Sun", "Sat-Sun 00:00-24:00"),
        ("Fri-Mon,Wed 18:00-00:00", "Mon,Wed,Fri-Sun 18:00-24:00"),
        ("00:00-24:00", "Mon-Sun 00:00-24:00"),
    ],
)
def test_hours_are_read_as_people_write_them(text, meaning):
    assert str(Hours.parse(text)) == meaning


@pytest.mark.parametrize(
    "text", ["", "T 06:00-09:00", "Tue 6-9", "Tue 06:00", "Tue 09:00-09:00", "25:00-26:00", "06:60-07:00", "Tue-", ","]
)
def test_other_hours_are_refused(text):
    with pytest.raises(MemberError, match="write"):
        Hours.parse(text)


@given(days=st.frozensets(st.integers(0, 6), min_size=1), start=st.integers(0, 47), length=st.integers(1, 47))
def test_hours_cover_their_length_from_each_start_and_survive_being_stored(days, start, length):
    hours = Hours(days, 30 * start, 30 * ((start + length) % 48 or 48))
    covered = {half for half in range(7 * 48) if hours.cover(MONDAY + timedelta(minutes=30 * half))}
    assert covered == {(48 * day + start + step) % (7 * 48) for day in days for step in range(length)}
    assert Hours.parse(str(hours)) == hours


@pytest.fixture
def in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("utc", "bar"),
    [
        ("2029-03-17 20:59", "outside_hours"),
        ("2029-03-17 21:00", None),
        ("2029-03-18 04:59", None),
        ("2029-03-25 03:59", None),
        ("2029-03-25 04:00", "outside_hours"),
        ("2029-03-31 20:00", None),
        ("2029-10-28 04:59", None),
        ("2029-10-28 05:00", "outside_hours"),
        ("2029-03-10 21:00", "outside_hours"),
        ("2029-11-03 22:59", None),
        ("2029-11-03 23:00", "expired"),
    ],
)
def test_limits_follow_local_time_through_daylight_saving(in_berlin, utc, bar):
    permit = Permit().changed("2029-03-17", "2029-11-03", "Sat 22:00-06:00")
    assert permit.reason_to_deny(datetime.fromisoformat(utc).replace(tzinfo=UTC).timestamp()) == bar


def test_a_clock_in_doubt_bars_every_limit_and_nothing_else():
    limits = [(None, None, None), ("2020-01-01", None, None), (None, "2999-01-01", None), (None, None, "00:00-24:00")]
    bars = [Permit().changed(*each).reason_to_deny(time.time(), clock_is_sound=False) for each in limits]
    assert bars == [None, "outside_hours", "expired", "outside_hours"]


def test_allow_sets_what_it_is_given_and_keeps_the_rest(door, gate):
    today = date.today()
    other_day = f"{today + timedelta(3):%a} 06:00-09:00"
    for options, reason in [
        (["--hours", other_day], "outside_hours"),
        (["--until", today + timedelta(9)], "outside_hours"),
        (["--hours", other_day, "--hours", "00:00-24:00"], "match"),
        (["--from", f"{today + timedelta(2)} 08:30"], "outside_hours"),
        (["--from", "now", "--until", today - timedelta(1)], "expired"),
        (["--until", "now"], "expired"),
        (["--until", "never", "--hours", other_day], "outside_hours"),
    ]:
        door.ok("allow", "ada", *options)
        assert gate.verify(ADA).reason == reason, options
    assert door.verify(ADA)[0]["reason"] == "outside_hours"
    assert other_day in door.ok("list")
    assert json.loads(door.ok("list", "--json"))[0]["hours"] == [other_day]
    assert_refused(door.run("allow", "ada", "--hours", "always", "--until", "1/2/2030"), "YYYY-MM-DD")
    assert_refused(door.run("allow", "ada", "--from", "2030-01-02", "--until", "2030-01-01"), "before it starts")
    assert_refused(door.run("allow", "ada", "--from", "never"), "not a date")
    assert other_day in door.ok("allow", "ada")
    door.ok("allow", "ada", "--hours", "always")
    assert gate.verify(ADA).accepted
