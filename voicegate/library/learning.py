"""Keeps what the daemon's verdicts teach, and forgets it when the owner asks."""

from voicegate.core.events import Verdict
from voicegate.store import audit, learnt
from voicegate.store.database import Database
from voicegate.store.members import Members
from voicegate.voice.learning import LearntVoice

_LESSONS_PER_RELOAD = 16


def learn_from(verdict: Verdict, database: Database) -> None:
    lesson = verdict.lesson
    if lesson is None:
        return
    if lesson.near_miss is not None:
        before = learnt.wariness(database)
        learnt.save_wariness(database, after := before.after(lesson.near_miss))
        if after.caution > before.caution:
            database.mark_changed()
    # An accept in listen mode may be a recording, chosen to pull the voiceprint towards someone else.
    if lesson.voice is not None and verdict.live and (name := verdict.speaker):
        known = learnt.voices(database, name).get(name)
        voice = known.after(lesson.voice) if known else LearntVoice(lesson.voice)
        learnt.save_voice(database, name, voice)
        # A large roster takes a second to load, and each lesson counts for less than the one before.
        if voice.lessons.bit_count() == 1 or voice.lessons % _LESSONS_PER_RELOAD == 0:
            database.mark_changed()


def unlearn(members: Members, name: str | None) -> None:
    name = None if name is None else members.get(name).name
    with audit.change(members.database, name, "learning reset"):
        learnt.forget(members.database, name)
