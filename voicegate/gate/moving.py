"""Moves members from one speaker model to another, one at a time, and tells the owner who has yet to move."""

from voicegate.audio.utterance import Utterance
from voicegate.errors import ConfigError, MemberError, ModelError
from voicegate.gate.door import StoredDoor
from voicegate.gate.models import configured_network, load_model, usable_model, with_tuning
from voicegate.protocol.names import join_names
from voicegate.recognition.digits.own.codebook import latest_digit_arrays
from voicegate.recognition.voice.model import MFCC, ModelId
from voicegate.recognition.voice.neural.model import NeuralModel, joined_voiceprint
from voicegate.recognition.voice.single_speaker import voiceprint_of
from voicegate.store import doors, learnt, models, records
from voicegate.store.members import Members

ANSWERS_TO_MOVE = 8
"""The clear, live accepts from which a member's new voiceprint is made. They hold about as much speech as an enrolment,
and `benchmarks.moving` measures the result."""
_MOVED = "moved to the neural model by their own answers"


def model_to_move_to(door: StoredDoor) -> NeuralModel | None:
    """The model that live accepts may enrol members with: the configured neural one, once it is here and calibrated."""
    database = door.members().database
    if door.settings.voice.frontend == "mfcc" or doors.role(database) == "follower":
        return None
    try:
        model = with_tuning(load_model(door.settings, "neural"), models.stored(database))
    except ModelError:  # `doctor` and the console say what is missing
        return None
    return model if isinstance(model, NeuralModel) and model.calibration.is_fitted else None


def draft_from_answer(door: StoredDoor, uid: str, digests: set[str], speech: Utterance) -> None:
    """Takes one clear, live accept of a member who had those voiceprints. With enough of them, the member moves."""
    members, model = door.members(), model_to_move_to(door)
    database = members.database
    if model is None or (record := records.by_uid(database, uid)) is None:
        return
    if record.is_removed or members.voiceprints(record.name.value, model.id):
        return
    draft = voiceprint_of(model, [speech])
    with database.transaction():
        if records.digests_of(database, uid) != digests or records.by_uid(database, uid) != record:
            return  # the owner has just changed this member, perhaps into another person
        drafts = learnt.add_draft(database, uid, models.register(database, model.id), speech.speech_seconds, draft)
        if len(drafts) >= ANSWERS_TO_MOVE:
            voiceprint, seconds = joined_voiceprint([each for _, each in drafts]), sum(each for each, _ in drafts)
            voiceprint |= latest_digit_arrays(members.voiceprints(record.name.value))
            members.enrol(record.name.value, "new", model.id, voiceprint, seconds, for_move=True, what=_MOVED)


def not_yet_moved(members: Members, model: ModelId) -> list[str]:
    """The names of those who have no voiceprint of that model."""
    names = set(models.names_of(members.database, model))
    return [member.name for member in members.all() if names.isdisjoint(member.models)]


def built_in_model_advice(door: StoredDoor) -> str | None:
    """What the owner is missing while members have only `mfcc` voiceprints, unless the config asks for that."""
    members, settings = door.members(), door.settings
    names = [member.name for member in members.all() if member.models == (MFCC.name,)]
    if not names or settings.voice.frontend == "mfcc":
        return None
    cost = (
        f"Only the built-in mfcc front end knows {join_names(names)}. It turns away about half of all members in a "
        "quiet room, and nearly all in a noisy one."
    )
    if doors.role(members.database) == "follower":
        return f"{cost} Move them to the neural model at the building's leader."
    by_enrolling = "`voicegate enroll NAME --neural` moves a member at once"
    if not configured_network(settings).is_file():
        return f"{cost} Run `voicegate model` to fetch the neural model; then {by_enrolling}."
    return f"{cost} {by_enrolling}. In challenge mode each also moves after {ANSWERS_TO_MOVE} clear accepts."


def finish_move(door: StoredDoor, frontend: str) -> None:
    """Erases the voiceprints of every other model, once all members have one of that front end's configured model."""
    members, settings = door.members(), door.settings
    database = members.database
    if settings.voice.frontend not in (None, frontend):
        raise ConfigError(f"[voice] frontend is {settings.voice.frontend}; take that key out to move to {frontend}.")
    with database.transaction():
        if not members.all():
            raise ModelError(f"This store has no voiceprints to move to {frontend}; there is nothing to do.")
        model, _ = usable_model(settings, load_model(settings, frontend).id, models.stored(database))
        if waiting := not_yet_moved(members, model.id):
            remedy = (
                "enrol each for the neural model"
                if frontend == "neural"
                else 'set [voice] frontend = "mfcc", and replace the voiceprints of each'
            )
            raise MemberError(f"Not yet enrolled for {frontend}: {', '.join(waiting)}; {remedy}.")
        members.keep_only_model(model.id)
