"""This module works out what a sheet would change, stores all of that or none of it, and writes a sheet."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from voicegate.errors import MemberError, SheetError
from voicegate.gate.csv_text import as_csv_lines, without_formula_guard
from voicegate.gate.sheet.cells import cells_of, change_from
from voicegate.gate.sheet.table import COLUMNS, SheetRow, SheetTable
from voicegate.protocol.names import join_names, name_key, visible_key
from voicegate.store import access, doors, records
from voicegate.store.access import EditedRecord
from voicegate.store.database import Database
from voicegate.store.members import Members
from voicegate.store.merge import MemberRecord

_WHEN_EMPTY = {"from": "now", "until": "never", "hours": "always", "doors": "all", "badge": "none"}
"""These words lift each column's limit. A report shows them in place of an empty cell."""


class SheetChange(NamedTuple):
    """This is what a sheet changes for one person."""

    name: str
    differences: list[str]
    """A phrase for each column, such as "until 2026-12-31 → 2027-12-31"."""


@dataclass
class SheetReport:
    """This says what a sheet changes, and what else its keeper should know."""

    changes: list[SheetChange] = field(default_factory=list)
    unchanged: int = 0
    new_waiting: list[str] = field(default_factory=list)
    """These rows match nobody. Their rules are kept, for when someone enrols under that name."""
    left_out: list[str] = field(default_factory=list)
    """A phrase for each other row that matches nobody, with the reason."""
    in_no_row: list[str] = field(default_factory=list)
    still_disabled: list[str] = field(default_factory=list)
    """These have a row, but a sheet enables nobody."""
    kept_limits: list[str] = field(default_factory=list)
    """These have an empty cell, and keep the limit or the badge that they had there."""
    ignored_columns: list[str] = field(default_factory=list)

    @property
    def digest(self) -> str:
        """This identifies the report, so that what was shown first can be told from what would be done now."""
        return hashlib.sha256(repr(self).encode()).hexdigest()

    def remarks(self) -> list[str]:
        """Returns a sentence for each kind of thing that needs a look."""
        remarks = {
            "These rows match nobody, and their rules wait for an enrolment under that name": self.new_waiting,
            "These rows match nobody, and are left out": self.left_out,
            "These people are in no row": self.in_no_row,
            "These people stay disabled until you enable them": self.still_disabled,
            "An empty cell changes nothing; write never, always, all or none to lift these": self.kept_limits,
            "These columns are ignored": [repr(title[:40]) for title in self.ignored_columns],
        }
        return [f"{remark}: {', '.join(items)}." for remark, items in remarks.items() if items]


class SheetPlan:
    """A plan is a sheet's changes to a store as it is now. Make and store it inside one transaction."""

    def __init__(self, members: Members, table: SheetTable, this_door: str, disable_missing: bool) -> None:
        """Raises `SheetError`, which names every bad row."""
        self._members, self._database, self._this_door = members, members.database, this_door
        doors.require_own_members(self._database)
        self._people, self._columns = records.people(self._database), table.columns
        self._by_key = {visible_key(each.name.value): each for each in self._people.values()}
        self._by_key |= {name_key(each.name.value): each for each in self._people.values()}
        self._everyone = list(records.everyone(self._database).values())
        self._door_keys = {*doors.other_doors(self._database), name_key(this_door)}
        self._edits: list[EditedRecord] = []
        self._new: list[MemberRecord] = []
        self._rows: dict[str, SheetRow] = {}
        """By uid, each person's row."""
        self._under_old_name: dict[str, int] = {}
        """By uid, the number of a row that has a name which the person no longer has."""
        self.report = SheetReport(ignored_columns=table.ignored_columns)
        self._take_rows(table.rows)
        self._take_the_missing(disable_missing)

    def _take_rows(self, rows: list[SheetRow]) -> None:
        problems: dict[int, str] = {}
        for row in rows:
            try:
                self._take_row(row)
            except MemberError as error:
                problems[row.number] = str(error)
        if not problems:  # A bad row may be the one that frees a badge.
            clashes = access.badge_clashes(self._database, self._edits)
            problems = {self._rows[uid].number: clash for uid, clash in clashes.items()}
        if problems:
            lines = [f"Row {number}: {problems[number]}" for number in sorted(problems)]
            others = join_names([str(number) for number in sorted(problems)[1:]], 20)
            raise SheetError(f"{lines[0]} {f'Also check row {others}. ' * bool(others)}Nothing was changed.", lines)

    def _take_row(self, row: SheetRow) -> None:
        if row.has_surplus:
            raise MemberError("It has more cells than the header; put a cell that holds the separator in quotes.")
        if "name" not in row.cells:
            raise MemberError("It has no name; fill that in, or empty the row.")
        cells = {column: without_formula_guard(cell) for column, cell in row.cells.items()}
        if (record := self._person(row.number, cells)) is None:
            return
        if earlier := self._rows.get(record.uid):
            if earlier.cells | {"name": ""} != row.cells | {"name": ""}:
                raise MemberError(f"{record.name.value!r} is in row {earlier.number} too; keep one row for a person.")
            return
        self._rows[record.uid], now = row, cells_of(record, self._this_door)
        # A cell that is as the store would write it is not read, so a door that has gone since is no error.
        change = change_from({column: cell for column, cell in cells.items() if cell != now[column]}, self._door_keys)
        facts = change.facts_for(record, self._database, self._this_door)
        self._add_edit(record, {fact: value for fact, value in facts.items() if value != getattr(record, fact).value})
        if kept := [column for column in self._columns if now[column] and column not in cells]:
            self.report.kept_limits.append(f"{record.name.value} ({', '.join(kept)})")
        if not record.enabled.value:
            self.report.still_disabled.append(record.name.value)

    def _person(self, number: int, cells: dict[str, str]) -> MemberRecord | None:
        """Returns whom a row is about, who may be new. For a row that is left out, it reports why."""
        written = re.sub(r"[\t\r\n]+", " ", cells["name"])
        if record := self._by_key.get(name_key(written)) or self._by_key.get(visible_key(written)):
            return record
        name = " ".join(written.split())
        holders = [each for each in self._everyone if each.had_name(name) or each.had_name(written)]
        if renamed := [each for each in holders if each.uid in self._people]:
            reason = f"now called {renamed[0].name.value}"
            self._under_old_name[renamed[0].uid] = number
        elif any(each.is_removed for each in holders):
            reason = "removed or erased"
        elif len(cells) == 1:
            reason = "no rules"
        else:
            self._new.append(record := records.new_record(name))
            self._by_key[visible_key(name)] = record
            self.report.new_waiting.append(f"{name} (row {number})")
            return record
        self.report.left_out.append(f"{name} (row {number}, {reason})")
        return None

    def _add_edit(self, record: MemberRecord, facts: dict[str, object]) -> None:
        if not facts:
            self.report.unchanged += record.uid in self._people
            return
        self._edits.append(edit := EditedRecord(record, record.edited(records.new_edit(), **facts)))
        old, new = (cells_of(each, self._this_door) for each in edit)
        differences = [
            f"{column} {old[column] or lifted} → {new[column] or lifted}"
            for column, lifted in _WHEN_EMPTY.items()
            if old[column] != new[column]
        ]
        self.report.changes.append(SheetChange(record.name.value, differences or ["disabled"]))

    def _take_the_missing(self, disable: bool) -> None:
        missing = [record for uid, record in self._people.items() if uid not in self._rows]
        self.report.in_no_row = [record.name.value for record in missing]
        # Those who are waiting do not count, since an earlier run of the same wrong sheet may have added them.
        members = records.enrolled(self._database) or self._people
        if disable and members and members.keys().isdisjoint(self._rows):
            raise SheetError(
                "No row matches a member, so everyone would be disabled; check that it is the right sheet."
            )
        for record in (each for each in missing if disable and each.enabled.value):
            if number := self._under_old_name.get(record.uid):
                raise SheetError(
                    f"Row {number} has an earlier name of {record.name.value!r}, who would be disabled; "
                    "write the present name, or disable them first. Nothing was changed."
                )
            self._add_edit(record, {"enabled": False})

    def store(self) -> None:
        with self._database.transaction():
            if self._new:
                self._members.add_waiting(self._new)
            access.save(self._database, self._edits, self._this_door)


def sheet_of(database: Database, this_door: str) -> str:
    """Returns everyone's access as CSV, which changes nothing when it is read back."""
    people = sorted(records.people(database).values(), key=lambda record: name_key(record.name.value))
    return "".join(as_csv_lines([COLUMNS, *(cells_of(record, this_door).values() for record in people)]))
