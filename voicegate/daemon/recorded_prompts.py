"""This module records and keeps the owner's own prompts, and makes sure that they are not in a member's voice.

The gate says each code aloud. In a member's voice, that would hand every visitor the right answer.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from voicegate.audio.files import read_file, wav_bytes
from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds, duration
from voicegate.audio.utterance import BlockSplitter, Segmenter, Utterance, blocks_of
from voicegate.daemon.prompts import PHRASES, Prompts
from voicegate.decision.rules import Rules
from voicegate.errors import AudioError, Fault, VoicegateError
from voicegate.recognition.digits.own.features import frame_powers
from voicegate.recognition.digits.own.gain import SaidDigits
from voicegate.recognition.voice.roster import Roster
from voicegate.system.files import give_to_folder_owner, visible_entries
from voicegate.system.settings import Settings

# These values were chosen, not measured.
_LONGEST_WORD: Seconds = 1.5
_LONGEST_PHRASE: Seconds = 5.0
_PAUSE_AFTER_CLIP: Seconds = 0.7
_GIVE_UP_AFTER: Seconds = 20.0
_LEVEL = 0.1
"""The RMS of a clip, which is that of the shipped ones."""
_AUDIBLE = 1e-4
"""The ends of a clip are cut off as far as they have less than this share of its highest power."""
_SCORE_MARGIN = 1.0
"""A voice that comes this near to the default threshold of a door of one counts as the member's."""
_LEAST_MEMBERS_GAIN = 0.05


def folder_of(settings: Settings) -> Path:
    return settings.store.dir / "prompts"


def load(settings: Settings) -> Prompts | None:
    """Returns the recorded prompts, if there are any."""
    return Prompts.in_folder(folder, ".wav") if (folder := folder_of(settings)).is_dir() else None


def save(settings: Settings, prompts: Prompts, roster: Roster | None) -> None:
    """Replaces any earlier recording as a whole. It raises `VoicegateError` if the voice is a member's."""
    require_no_members_voice(prompts, roster)
    with tempfile.TemporaryDirectory(dir=settings.store.dir) as work:
        give_to_folder_owner(Path(work))
        (new := Path(work, "new")).mkdir()
        give_to_folder_owner(new)
        for name, samples in prompts.clips.items():
            (path := new / f"{name}.wav").write_bytes(wav_bytes(samples))
            give_to_folder_owner(path)
        if (folder := folder_of(settings)).exists():
            folder.rename(Path(work, "old"))
        new.rename(folder)


def remove(settings: Settings) -> bool:
    """Returns whether there were any."""
    if found := (folder := folder_of(settings)).is_dir():
        shutil.rmtree(folder)
    return found


def require_no_members_voice(prompts: Prompts, roster: Roster | None) -> None:
    if roster and (member := VoiceOfPrompts(prompts).member_in(roster)):
        raise VoicegateError(
            f"That voice sounds like {member!r}, so a recording of the spoken code could open the door. "
            "Nothing was kept; have someone who is no member record the prompts."
        )


class VoiceOfPrompts:
    """This is the speech of some clips, ready to be set against a door's members."""

    def __init__(self, prompts: Prompts) -> None:
        phrases, digits = (
            _as_speech([samples for name, samples in prompts.clips.items() if name.isdigit() == is_digit])
            for is_digit in (False, True)
        )
        self._samples = [each for each in (phrases, digits) if each.speech_seconds >= 1]
        said = "".join(name for name in prompts.clips if name.isdigit())
        self._digits = SaidDigits(said, frame_powers(digits.blocks)) if digits.speech_seconds else None

    def fault_at(self, roster: Roster) -> Fault | None:
        """Returns why a gate with these members must not use the prompts, if their speaker has enrolled since."""
        if (member := self.member_in(roster)) is None:
            return None
        return Fault(
            "prompts_unsafe",
            f"The recorded prompts sound like {member!r}, so the gate speaks with its own voice instead; "
            "have someone who is no member record them.",
        )

    def member_in(self, roster: Roster) -> str | None:
        """Returns a member whose voice, or whose way of saying the digits, this could pass for."""
        limit = Rules().threshold_for(1) - _SCORE_MARGIN
        for group in roster.groups:
            for comparison in (group.begin()(each).comparison for each in self._samples):
                nearest = group.names[int(group.scores(comparison).argmax())]
                if group.only([nearest]).scores(comparison).item() >= limit:
                    return nearest
        if digits := self._digits:
            for name, codebooks in roster.digits.likeliest(digits.frames[::3], digits.conditions, 3):
                if digits.gain(codebooks) >= _LEAST_MEMBERS_GAIN:
                    return name
        return None


def _as_speech(clips: list[Samples]) -> Utterance:
    """Joins up to about 8 s of clips, with the pauses and the faint noise that voice activity detection needs."""
    joined = np.concatenate([np.zeros(SAMPLE_RATE // 2), *(np.pad(each, (0, SAMPLE_RATE // 8)) for each in clips)])
    noise = np.random.default_rng(0).normal(0, _LEVEL / 200, len(joined))
    return Utterance(blocks_of((joined + noise).astype(np.float32)))


def as_clip(name: str, samples: Samples) -> Samples:
    """Trims and levels one recording. It raises `AudioError` if that is silent or too long."""
    step = SAMPLE_RATE // 100
    powers = samples[: len(samples) // step * step].reshape(-1, step).var(axis=1)
    if powers.max(initial=0) < 1e-8:
        raise AudioError(f"The recording of {PHRASES[name]!r} is silent; record it again.")
    # In a noisy room, the ends are cut where the speech meets the noise.
    first, last = np.flatnonzero(powers >= np.clip(4 * powers.min(), _AUDIBLE * powers.max(), powers.max() / 30))[
        [0, -1]
    ]
    clip = samples[max(first - 3, 0) * step : (last + 3) * step]
    if duration(clip) > (longest := _LONGEST_WORD if name.isdigit() else _LONGEST_PHRASE):
        raise AudioError(f"The recording of {PHRASES[name]!r} is longer than {longest:g} s; say only that.")
    fade = np.minimum(np.minimum(np.arange(len(clip)), np.arange(len(clip))[::-1]) / step, 1)
    faded = (clip - clip.mean()) * fade
    return np.asarray(faded * min(_LEVEL / faded.std(), 0.95 / np.abs(faded).max()), np.float32)


def from_files(folder: Path) -> Prompts:
    """Takes a file for each phrase, of any format and named as in `PHRASES`."""
    found = {path.stem.casefold(): path for path in visible_entries(folder) if path.is_file()}
    if missing := [
        name if name == text else f"{name} ({text!r})" for name, text in PHRASES.items() if name not in found
    ]:
        raise AudioError(f"{folder} has no recording of {', '.join(missing)}; add a file of each name.")
    return Prompts({name: as_clip(name, read_file(found[name])) for name in PHRASES})


def from_microphone(
    chunks: Iterable[Samples], roster: Roster | None, ask: Callable[[str, str | None], None]
) -> Prompts:
    """Records each phrase in turn. `ask` is given its English text and, if it is asked for again, the reason."""
    utterances, clips = _utterances(chunks), dict[str, Samples]()
    for name, text in PHRASES.items():
        ask(text, None)
        while name not in clips:
            try:
                clips[name] = as_clip(name, next(utterances))
            except AudioError as error:
                ask(text, str(error))
        if len(clips) == 4:  # a member learns early that they cannot do this
            require_no_members_voice(Prompts(clips), roster)
    return Prompts(clips)


def _utterances(chunks: Iterable[Samples]) -> Iterator[Samples]:
    """Yields each thing that is said. It raises `VoicegateError` if nothing is for a while."""
    splitter, segmenter, waited = BlockSplitter(), Segmenter(_PAUSE_AFTER_CLIP), 0.0
    for block in (block for chunk in chunks for block in splitter.cut(chunk)):
        utterance, waited = segmenter.push(block), waited + duration(block)
        if utterance and segmenter.ended and utterance.speech_seconds >= 0.1:
            waited = 0.0
            yield utterance.samples()
        elif waited > _GIVE_UP_AFTER:
            break
    raise VoicegateError("Nothing more was heard, so nothing was kept; run `voicegate doctor`, and try again.")
