"""Builds a door's roster from its store, and after a change prepares again only the members who have changed."""

from collections.abc import Sequence
from typing import NamedTuple

from voicegate.errors import ModelError
from voicegate.gate.models import usable_model
from voicegate.recognition.digits.own.codebook import DigitCodebooks, DigitRoster
from voicegate.recognition.voice.model import Codebook, SpeakerModel
from voicegate.recognition.voice.roster import ModelGroup, Roster
from voicegate.store import learnt, models, records
from voicegate.store.database import Database
from voicegate.store.members import Members
from voicegate.store.models import StoredModel
from voicegate.system.settings import Settings


class _Source(NamedTuple):
    """All that one member's codebooks are made from."""

    uid: str
    model: SpeakerModel
    digests: tuple[str, ...]
    learnt: bytes | None
    live_spectrum: bytes | None


class _Prepared(NamedTuple):
    """One member's codebooks."""

    voice: list[Codebook]
    digits: list[DigitCodebooks]


class RosterBuilder:
    """Keeps each member's codebooks between builds."""

    def __init__(self) -> None:
        self.roster: Roster | None = None
        """None while nobody is enrolled."""
        self.left_out: dict[str, ModelError] = {}
        """By name, the members for whom no model can be used, and why."""
        self._models: dict[StoredModel, tuple[SpeakerModel, int]] = {}
        self._codebooks: dict[_Source, _Prepared] = {}
        self._groups: dict[tuple[tuple[str, _Source], ...], ModelGroup] = {}

    def build(self, members: Members, settings: Settings) -> None:
        """Call it inside a transaction. `roster` stays the same object unless a voice, a name or the caution changed.

        It raises `ModelError` if there are members and none of them can be scored.
        """
        usable, problems = self._load_models(members.database, settings)
        voices, spectra = learnt.voice_blobs(members.database), learnt.live_spectrum_blobs(members.database)
        by_model: dict[SpeakerModel, list[tuple[str, _Source]]] = {model: [] for model, _ in usable.values()}
        sources, left_out = [], {}
        for (uid, name), digests in records.digests_by_model(members.database).items():
            if not (choices := [usable[each] for each in digests if each in usable]):
                left_out[name] = problems[next(iter(digests))]
                continue
            model, _ = min(choices, key=lambda choice: choice[1])
            own = tuple(digest for each in digests if usable.get(each, (None,))[0] is model for digest in digests[each])
            sources.append(_Source(uid, model, own, voices.get(uid) if model.learns else None, spectra.get(uid)))
            by_model[model].append((name, sources[-1]))
        if left_out and not sources:
            raise next(iter(left_out.values()))
        try:
            self._codebooks = {each: self._codebooks.get(each) or _prepare(members, each) for each in sources}
            keys = [tuple(named_sources) for named_sources in by_model.values() if named_sources]
            self._groups = {key: self._groups.get(key) or self._group(key) for key in keys}
        except (ValueError, KeyError, IndexError) as error:
            raise members.database.damaged("a voiceprint has the wrong shape") from error
        groups, caution = list(self._groups.values()), learnt.near_misses(members.database).caution
        if not (self.roster and (self.roster.groups, self.roster.caution) == (groups, caution)):
            digits = DigitRoster({name: self._codebooks[each].digits for key in keys for name, each in key})
            self.roster = Roster(groups, caution, digits) if groups else None
        self.left_out = left_out

    def _load_models(
        self, database: Database, settings: Settings
    ) -> tuple[dict[str, tuple[SpeakerModel, int]], dict[str, ModelError]]:
        """By the store's names: the usable models with their ranks, the best first, and the others' faults."""
        stored, loaded, problems = models.stored(database), {}, {}
        for row in models.in_use(database):
            row = row._replace(calibration=repr(models.calibration_of(stored, row.id)))  # any name's tuning counts
            try:
                loaded[row] = self._models.get(row) or usable_model(settings, row.id, stored)
            except ModelError as error:
                problems[row.name] = error
        self._models = loaded
        by_rank = {choice[1]: choice for choice in loaded.values()}  # two names of one model have one rank
        return {row.name: by_rank[loaded[row][1]] for row in sorted(loaded, key=lambda row: loaded[row][1])}, problems

    def _group(self, named_sources: Sequence[tuple[str, _Source]]) -> ModelGroup:
        codebooks = {name: self._codebooks[each].voice for name, each in named_sources}
        return ModelGroup(named_sources[0][1].model, codebooks)


def _prepare(members: Members, source: _Source) -> _Prepared:
    database = members.database
    stored = [each for each in records.voiceprints_of(database, source.uid) if each.digest in source.digests]
    voice = learnt.decode_voice(database, source.learnt) if source.learnt else None
    voiceprints = [members.decode(each) for each in stored]
    usual, *_ = codebooks = source.model.codebooks(voiceprints, voice)
    if source.live_spectrum:
        usual.reference = learnt.decode_live_spectrum(database, source.live_spectrum).applied_to(usual.reference)
    return _Prepared(codebooks, DigitCodebooks.of_voiceprints(voiceprints))
