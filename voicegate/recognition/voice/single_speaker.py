"""Makes a voiceprint of one person alone: leaves out a second voice, or refuses the recording.

The constants were chosen by hand on the mixtures of `benchmarks.second_voice`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress, groupby, pairwise

import numpy as np

from voicegate.audio.units import Decibels, Seconds
from voicegate.audio.utterance import Utterance
from voicegate.errors import EnrolmentError
from voicegate.recognition.voice.model import SpeakerModel, Voiceprint
from voicegate.recognition.voice.roster import ModelGroup
from voicegate.recognition.voice.speaker_change import keep_only, pitch_of, segments_of

_FAR_BEHIND: Decibels = 11
"""Speech this much quieter than the main voice is taken to be someone in the background."""
_BLOCKS_BEHIND = 6
"""It must last this long, since the end of a word is as quiet."""
_HARMLESS_SHARE = 0.12
"""Less background speech than this is left in."""
_LEAST_KEPT: Seconds = 3.0
_LEAST_TURN: Seconds = 1.5
"""A second voice must speak this long for the recording to be refused."""
_TURN_BLUR = 3
"""The blocks by which a cut may miss a change of speaker."""
_OUTSPOKEN = 3
"""The first speaker is taken to be the member, unless the other speaks this many times as long."""
_PIECE: Seconds = 2.5
_PIECE_SCORE = 1.5
"""Speech is set against rows of digits in pieces of this length. A few strangers' pieces in a hundred reach this score,
and one piece is too little of a voiceprint to let them in."""


@dataclass(frozen=True)
class SingleSpeaker:
    """A voiceprint, and the part of an enrolment that it was made from."""

    voiceprint: Voiceprint
    utterances: list[Utterance]
    left_out: Seconds

    @property
    def speech_seconds(self) -> Seconds:
        return _seconds(self.utterances)


def single_speaker(
    model: SpeakerModel, utterances: list[Utterance], enrolled: Voiceprint | None = None
) -> SingleSpeaker:
    """For a member who adds a voiceprint, pass their first as `enrolled`, and call `check_added` afterwards."""
    kept = _foreground(utterances)
    if sides := _doubtful_sides(model, kept):
        if enrolled is None:
            first, other = sides
            first_leads = _seconds(first) >= max(_seconds(other) / _OUTSPOKEN, _LEAST_KEPT)
            kept = first if first_leads else max(sides, key=_seconds)
        elif fitting := [
            it for it in sides if it and model.same_speaker_margin(enrolled, voiceprint_of(model, it)) > 0
        ]:
            kept = kept if len(fitting) == len(sides) else fitting[0]
    return SingleSpeaker(voiceprint_of(model, kept), kept, _seconds(utterances) - _seconds(kept))


def like_the_rows(model: SpeakerModel, rows: list[Utterance], speech: list[Utterance]) -> SingleSpeaker:
    """Joins rows of digits, which are known to be one person's, with the parts of other speech that match them."""
    kept, voiceprint = list(rows), voiceprint_of(model, rows)
    if segments := segments_of(speech):
        door = ModelGroup.of_voiceprints(model, {"rows": [voiceprint]})
        count = min(max(round(_seconds(speech) / _PIECE), 1), len(segments))
        edges = np.linspace(0, len(segments), count + 1).round().astype(int)
        pieces = (Utterance(chain.from_iterable(segments[start:end])) for start, end in pairwise(edges))
        kept += [piece for piece in pieces if door.begin()(piece).scores[0] >= _PIECE_SCORE]
    voiceprint = voiceprint_of(model, kept) if len(kept) > len(rows) else voiceprint
    return SingleSpeaker(voiceprint, kept, _seconds([*rows, *speech]) - _seconds(kept))


def check_added(model: SpeakerModel, name: str, added: Voiceprint, members: Mapping[str, Voiceprint]) -> None:
    """Refuses an added voiceprint that is not the member's.

    `members` has each member's first voiceprint, so that a chain of additions cannot lead to another person.
    """
    margins = {member: model.same_speaker_margin(enrolled, added) for member, enrolled in members.items()}
    nearest = max(margins, key=margins.__getitem__)
    if margins[name] <= 0 or margins[nearest] > margins[name]:
        like = f"sounds more like {nearest!r} than" if margins[nearest] > 0 else "does not sound enough like"
        raise EnrolmentError(
            "other_voice",
            f"This voice {like} {name!r}, so it was not added. Another person needs a name of their own; "
            "the same person can try again with more speech at the same microphone, or replace their voiceprints.",
        )


def _seconds(utterances: Iterable[Utterance]) -> Seconds:
    return round(sum(utterance.speech_seconds for utterance in utterances), 2)


def voiceprint_of(model: SpeakerModel, utterances: Sequence[Utterance]) -> Voiceprint:
    """The voiceprint of all this speech, with the pitch that `check_added` needs later."""
    return model.voiceprint(utterances) | pitch_of(utterances)


def _foreground(utterances: list[Utterance]) -> list[Utterance]:
    """The utterances without the stretches that are far quieter than the main voice."""
    blocks = [block for utterance in utterances for block in utterance.blocks]
    spoken = np.flatnonzero([block.speech is not None for block in blocks])
    powers = np.array([blocks[index].samples.var() for index in spoken])
    is_quiet = powers < np.quantile(powers, 0.9) * 10 ** (-_FAR_BEHIND / 10)
    runs = [list(run) for _, run in groupby(is_quiet)]
    quiet_for = np.concatenate([np.multiply(run, len(run)) for run in runs])
    if np.mean(quiet_for >= _BLOCKS_BEHIND) < _HARMLESS_SHARE:
        return utterances
    nearest_is_behind = np.interp(np.arange(len(blocks)), spoken, quiet_for > 2) > 0.5  # now short gaps count too
    kept = keep_only(utterances, compress(blocks, ~nearest_is_behind))
    if _seconds(kept) < min(_LEAST_KEPT, _seconds(utterances) / 2):
        raise EnrolmentError(
            "two_voices",
            "Most of the speech is far quieter than the rest, as if a second person were talking; "
            "record one person, at a steady distance from the microphone.",
        )
    return kept


def _doubtful_sides(model: SpeakerModel, utterances: list[Utterance]) -> list[list[Utterance]]:
    """Splits speech that may be two people's, with the first speaker's part first. Empty if it is all one voice."""
    if len(segments := segments_of(utterances)) < 2 or (split := model.split(segments)).doubt <= 0:
        return []
    owners = np.repeat(split.first, list(map(len, segments)))
    blocks = [block for segment in segments for block in segment]
    first, other = (_seconds([Utterance(compress(blocks, side))]) for side in (owners, ~owners))
    if split.doubt > 1 and min(first, other) >= _LEAST_TURN:
        raise EnrolmentError(
            "two_voices",
            f"The recording seems to hold two voices, for {first:.0f} s and {other:.0f} s; "
            "record one person alone, in their usual voice and at one microphone.",
        )
    is_speech, reach = np.array([block.speech is not None for block in blocks]), np.ones(2 * _TURN_BLUR + 1)
    clear = (side & (np.convolve(~side & is_speech, reach, "same") == 0) for side in (owners, ~owners))
    sides = [keep_only(utterances, compress(blocks, side)) for side in clear]
    return sides if any(sides) else []
