"""These tests apply membership sheets as people save them, and read back the sheet that `list --csv` writes."""

import csv
import io
import random
from datetime import date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.building_parts import enrol
from tests.parts import assert_refused, voice
from voicegate import Gate, MemberError, SheetError
from voicegate.gate.sheet.cells import change_from
from voicegate.system.settings import Settings


def everyone(gate):
    return {
        each.name: (str(each.permit), each.doors, each.badges, each.enabled) for each in gate.members() + gate.waiting()
    }


def apply(gate, text, **options):
    return gate.apply_sheet(text.encode(), **options)


def test_a_messy_sheet_of_500_rows(door, gate):
    chance, names = random.Random(0), ["ada", "ben", *(f"Müller, Nr. {number}" for number in range(498))]
    with gate.store.database.transaction():
        for name in names[2:480]:
            enrol(gate, name)
    gate.allow("ada", badges="0004211337")
    wanted = {name: date(2027, 1, 1) + timedelta(chance.randrange(700)) for name in names}
    rows = [["Mitglieder 2027"], [], ["Nr", " NAME ", "Until", "Dues", "Hours", "Badge"]]
    for number, name in enumerate(names):
        day = wanted[name].strftime(chance.choice(["%d.%m.%Y", "%Y-%m-%d", "%-d.%-m.%y", "%d %b %Y"]))
        spelt = chance.choice([str.upper, str.lower, " {} ".format])(name) if number < 480 else name
        rows += [[number, spelt, day, "12,50", "mon-fri 8:00-18:00; SAT", 4211337 + number]] + [[""] * 6] * (
            number % 7 == 0
        )
    csv.writer(text := io.StringIO(), delimiter=";").writerows(rows)
    (door.folder / "sheet.csv").write_text(text.getvalue(), "utf-8-sig")

    before = everyone(gate)
    assert "It would leave 500 changed" in door.ok("allow", "--csv", "sheet.csv", "--dry-run")
    assert everyone(gate) == before
    shown = door.ok("allow", "--csv", "sheet.csv")
    assert "match nobody" in shown and "Müller, Nr. 497 (row 575)" in shown and "'Dues'" in shown
    hours = "Mon-Fri 08:00-18:00; Sat 00:00-24:00"
    assert {name: found[0] for name, found in everyone(gate).items()} == {
        name: f"until {day}; {hours}" for name, day in wanted.items()
    }
    assert (gate.member("ada").badges, gate.door.owner_of_badge("0004211836")) == (("0004211337",), names[-1])

    (door.folder / "again.csv").write_bytes(door.ok("list", "--csv").encode())
    entries = len(gate.log())
    assert door.ok("allow", "--csv", "again.csv", "--disable-missing") == "0 changed, 500 unchanged.\n"
    assert len(gate.log()) == entries


@pytest.mark.parametrize(
    ("cell", "meant"),
    [
        *(
            (cell, date(2027, 12, 31))
            for cell in ("31/12/2027", "12/31/2027", "2027/12/31", "31-Dec-27", "12/31/27", "31.12.27", "Dec 31, 2027")
        ),
        *((cell, date(2027, 2, 1)) for cell in ("01.02.2027", "1. 2. 2027", "2027-02-01", "1 Feb 2027")),
        ("02/02/2027", date(2027, 2, 2)),
        ("31.12.2027 18:00", datetime(2027, 12, 31, 18)),
        ("12/31/2027 6:00 PM", datetime(2027, 12, 31, 18)),
    ],
)
def test_a_date_is_read_as_it_was_meant(cell, meant):
    assert change_from({"until": cell}, ()).until == meant


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("ben,01/02/2027,,,", "could be 2027-01-02 or 2027-02-01"),
        ("ben,26-12-31,,,", "could be 2026-12-31 or 2031-12-26"),
        ("ben,,,,lost", "is a word"),
        *(
            (f"ben,{day},,,", "not a whole date")
            for day in ("31.12.207", "46752", "2027", "Dec 2027", "31.02.2027", "paid", "9" * 400)
        ),
        ("ben,,evenings,,", "not hours"),
        ("ben,,,cellar,", "no door 'cellar'"),
        ("ben,,,;,", "names no door"),
        ("ben,,,,4.21134E+12", "make that column text"),
        ('ben,,,,"4,211,337"', "make that column text"),
        ("ben,,,,01", "belongs to"),
        ("ben,,Sat,Sun,,5", "more cells"),
        (",2027-01-01,,,", "no name"),
        ("ADA,2028-01-01,,,", "in row 2 too"),
        ('"ben,2027-01-01,,,\ncleo,,,,', "quotation marks"),
        ("b\x07n,2027-01-01,,,", "control character"),
    ],
)
def test_a_bad_row_is_named_and_nothing_changes(gate, row, cause):
    before = everyone(gate), gate.log()
    with pytest.raises(SheetError, match=f"(?i)row 3|{cause}") as refusal:
        apply(gate, f"name,until,hours,doors,badge\nada,2027-06-30,,,1\n{row}\nnew,2027-01-01,,,\n")
    assert cause in str(refusal.value) and "ow 3" in str(refusal.value)
    assert (everyone(gate), gate.log()) == before


def test_a_bad_file_gets_one_line(door):
    files = {
        "CSV UTF-8": "name\nMüller".encode("cp1252"),
        "not UTF-8": "name\nada".encode("utf-16-le"),
        "no header": b"ada,2027-01-01\n",
        "two columns": b"name,until,expires\n",
        "at most 5 MB": b"name\n" + b"x" * 6_000_000,
        "5000 rows": b"name\n" + b"x\n" * 6000,
        "Also check row 3, 4": b"name,until\nada,x\nben,y\ncleo,z\n",
    }
    for cause, content in files.items():
        (door.folder / "bad.csv").write_bytes(content)
        assert_refused(door.run("allow", "--csv", "bad.csv"), cause)
    assert_refused(door.run("allow", "--csv", "absent.csv"), "Cannot read")
    assert_refused(door.run("allow", "ada", "--csv", "bad.csv"), "or else")
    assert_refused(door.run("allow", "ada", "--until", "2001-01-01", "--dry-run"), "or else")


def test_an_empty_cell_lifts_nothing_and_badges_can_be_swapped(gate):
    apply(gate, "name,until,badge\nada,2001-01-01,1\nben,2001-01-01,2\n")
    report = apply(gate, "name,until,badge\nada,,2\nben,never,1; 3\n")
    assert report.kept_limits == ["ada (until)"]
    assert everyone(gate) == {
        "ada": ("until 2001-01-01", None, ("2",), True),
        "ben": ("always", None, ("1", "3"), True),
    }
    apply(gate, "name,badge\nben,none\n")
    assert gate.member("ben").badges == ()


def test_those_in_no_row_are_named_and_can_be_disabled(gate):
    assert apply(gate, "name\nada\n").in_no_row == ["ben"] and gate.member("ben").enabled
    apply(gate, "name,until\nsomeone else,2999-01-01\n")
    with pytest.raises(SheetError, match="everyone would be disabled"):
        apply(gate, "name\nsomeone else\n", disable_missing=True)
    gate.remove("someone else")
    gate.rename("ben", "Benjamin")
    with pytest.raises(SheetError, match="Row 3 has an earlier name of 'Benjamin'"):
        apply(gate, "name\nada\nben\n", disable_missing=True)
    gate.rename("Benjamin", "ben")
    assert apply(gate, "name\nada\n", disable_missing=True).changes == [("ben", ["disabled"])]
    assert apply(gate, "name\nada\nben\n").still_disabled == ["ben"] and not gate.member("ben").enabled


def test_a_double_space_does_not_part_someone_from_their_rules(gate):
    apply(gate, "name,until\nBo  Berg,2001-01-01\n")
    with pytest.raises(MemberError, match="'Bo Berg' is already waiting"):
        enrol(gate, "Bo  Berg")
    enrol(gate, "Bo Berg")
    assert gate.member("Bo Berg").barred == "expired"


def test_a_sheet_brings_back_nobody_who_is_gone(door, gate):
    enrol(gate, "cleopatra")
    gate.erase("cleopatra")
    gate.remove("ben")
    gate.rename("ada", "Ada L")
    report = apply(gate, "name,until\nada,2999-01-01\nben,2999-01-01\nCleopatra,2999-01-01\nTotal: 3,\n")
    assert [each.partition(", ")[2] for each in report.left_out] == [
        "now called Ada L)",
        *["removed or erased)"] * 2,
        "no rules)",
    ]
    assert gate.waiting() == [] and b"leopatra" not in (door.store / "voicegate.db").read_bytes()


def test_rules_from_before_an_enrolment_hold_after_it(door, new_site):
    site = new_site()
    assert_refused(site.run("allow", "guest", "--until", "2001-01-01"), "--new")
    assert "yet to enrol" in site.ok("allow", "guest", "--new", "--until", "2001-01-01", "--badge", "7")
    assert "Waiting to enrol: guest." in site.ok("list") and site.ok("list", "--json") == "[]\n"
    site.ok("backup", "backup")
    with new_site().open() as restored:
        restored.restore(site.folder / "backup")
        restored.enroll("Guest", voice("ada-enrol"))
        assert everyone(restored) == {"guest": ("until 2001-01-01", None, ("7",), True)}
    site.ok("rename", "guest", "ada")
    door.ok("export", "export", "ada")
    site.ok("import", door.folder / "export")
    with site.open() as gate:
        assert everyone(gate) == {"ada": ("until 2001-01-01", None, ("7",), True)}


NAMES = st.text(st.sampled_from("aZ ,;|\"'=+-@é名"), min_size=1, max_size=6).filter(str.strip)
DAYS = st.sampled_from([None, "2027-02-01", "2027-02-01 00:00", "2027-02-01T08:30:15+02:00", "9999-12-31"])
HOURS = st.sampled_from([None, "Sat,Sun", ["Mon 22:00-06:00", "Tue,Thu-Fri 08:00-09:00"]])


@given(
    people=st.lists(
        st.tuples(NAMES, DAYS, HOURS, st.booleans()), max_size=5, unique_by=lambda each: each[0].strip().lower()
    )
)
def test_any_sheet_that_is_written_reads_back_unchanged_and_holds_no_formula(people):
    with Gate(Settings(), in_memory=True) as gate, Gate(Settings(), in_memory=True) as other:
        for number, (name, until, hours, has_doors) in enumerate(people):
            gate.allow(
                name,
                new=True,
                until=until,
                hours=hours,
                doors="front" if has_doors else None,
                badges=[f"00{number}", f"A{number}"],
            )
        report = apply(gate, sheet := gate.sheet())
        assert (report.changes, report.remarks(), report.unchanged) == ([], [], len(people))
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(io.StringIO(sheet)) for cell in row)
        if len({" ".join(name.lower().split()) for name, *_ in people}) == len(people):
            apply(other, sheet)
            assert everyone(other) == everyone(gate)
