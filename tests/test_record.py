"""A member's record and its merge, with no store."""

import itertools
from datetime import datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from voicegate.store.hours import Hours
from voicegate.store.merge import RULES, STAMP_LENGTH, Fact, MemberRecord, merge, readmitted

ADA = MemberRecord("uid", 0, Fact("ada")).edited("enrolment", voiceprints=("first",))
WEEK = [datetime(2029, 1, 1) + timedelta(minutes=30 * half) for half in range(7 * 48)]
SPANS = st.builds(
    lambda days, start, length: str(Hours(days, 30 * start, 30 * ((start + length) % 48 or 48))),
    st.frozensets(st.integers(0, 6), min_size=1),
    st.integers(0, 47),
    st.integers(1, 47),
)
DATES = st.sampled_from([None, "2029-01-02", "2029-01-02T12:00:00", "2029-01-05"])
EDITS = st.fixed_dictionaries(
    {},
    optional={
        "enabled": st.booleans(),
        "starts": DATES,
        "expires": DATES,
        "hours": st.lists(SPANS, max_size=3).map(tuple),
        "doors": st.sampled_from([None, (), ("",), ("", "back"), ("back", "side")]),
    },
)


def openings(record):
    """Each door and half hour of one week at which the record admits."""
    permit = record.permit
    times = [when for when in WEEK if record.enabled.value and permit.reason_to_deny(when.timestamp()) is None]
    return {(door, when) for door in ("", "back", "side") if record.admits_at(door) for when in times}


@settings(max_examples=150)
@given(one=EDITS, other=EDITS)
def test_unordered_copies_admit_exactly_when_both_do(one, other):
    ours, theirs = ADA.edited("one", **one), ADA.edited("other", **other)
    merged, conflicts = merge(ours, theirs)
    assert openings(merged) == openings(ours) & openings(theirs) == openings(merge(theirs, ours).record)
    assert len(conflicts) == sum(one[rule] != other[rule] for rule in one.keys() & other.keys())
    for copy in (ours, theirs, ADA, merged):
        assert merge(merged, copy) == (merged, []) == merge(copy, merged)


@given(first=EDITS, second=EDITS)
def test_the_newer_copy_wins_whether_it_is_stricter_or_not(first, second):
    newer = (older := ADA.edited("first", **first)).edited("second", **second)
    assert merge(older, newer) == merge(newer, older) == (newer, [])


def test_no_edit_but_a_readmission_undoes_a_removal():
    removed, edited = ADA.edited("one", removed=5.0), ADA.edited("other", enabled=True, voiceprints=("second",))
    for ours, theirs in itertools.permutations([removed, edited]):
        assert merge(ours, theirs).record.is_removed and merge(ours, theirs).record.voiceprints.value == ()
    back = readmitted(removed, ADA, "readmission")
    assert merge(back, removed) == (back, []) and (back.is_removed, back.voiceprints.value) == (False, ("first",))


def test_a_removal_leaves_no_rules_or_consent():
    known = MemberRecord("uid", 0, Fact("ada"), consent=("signed",)).edited("one", expires="2029-01-01", doors=("a",))
    removed = merge(known.edited("two", removed=5.0), known).record
    assert removed.consent == () and all(getattr(removed, rule).value == getattr(ADA, rule).value for rule in RULES)


def test_two_voices_that_cannot_be_ordered_disable_the_member_and_keep_ours():
    ours, theirs = ADA.edited("one", voiceprints=("second",)), ADA.edited("other", voiceprints=("third",))
    merged, (conflict,) = merge(ours, theirs)
    assert (merged.enabled.value, merged.voiceprints.value) == (False, ("second",)) and "disabled" in conflict
    assert merge(enabled := merged.edited("decided", enabled=True), theirs) == (enabled, [])


def test_a_copy_older_than_a_stamp_remembers_can_only_make_a_member_stricter():
    old = new = ADA.edited("old", enabled=True)
    for number in range(STAMP_LENGTH + 5):
        new = new.edited(str(number), enabled=False)
    assert len(new.enabled.stamp) == STAMP_LENGTH and not merge(old, new).record.enabled.value
