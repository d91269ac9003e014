"""One name, one voice: makes a voiceprint of one person alone, or refuses."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, groupby

import numpy as np

from voicegate.audio.units import Decibels, Seconds
from voicegate.audio.utterance import Utterance
from voicegate.errors import EnrolmentError
from voicegate.voice.frontend import Frontend, Voiceprint
from voicegate.voice.frontends import FRONTENDS
from voicegate.voice.pieces import keep_only, pieces_of
from voicegate.voice.sameness import Sameness, pitch_of

_FAR_BEHIND: Decibels = 11
_BLOCKS_BEHIND = 6  # in a row: the end of a word is as weak, but shorter
_HARMLESS_SHARE = 0.12
_LEAST_KEPT: Seconds = 3.0
_LEAST_TURN: Seconds = 1.5
_TURN_BLUR = 3  # blocks by which a cut may miss a change of speaker
_OUTSPOKEN = 3  # times as long as the first speaker


@dataclass(frozen=True)
class OneVoice:
    voiceprint: Voiceprint
    utterances: list[Utterance]
    """What it was made from."""
    left_out: Seconds

    @property
    def speech_seconds(self) -> Seconds:
        return _seconds(self.utterances)


def one_voice(frontend: Frontend, utterances: list[Utterance], enrolled: Voiceprint | None = None) -> OneVoice:
    """`enrolled` is the first voiceprint of a member who adds a state. Follow with `check_added`."""
    sameness, kept = _sameness(frontend), _foreground(utterances)
    if sides := _doubtful_sides(sameness, kept):
        if enrolled is None:
            first, other = sides
            first_leads = _seconds(first) >= max(_seconds(other) / _OUTSPOKEN, _LEAST_KEPT)
            kept = first if first_leads else max(sides, key=_seconds)
        elif fitting := [it for it in sides if it and sameness.margin(enrolled, _voiceprint(frontend, it)) > 0]:
            kept = kept if len(fitting) == len(sides) else fitting[0]
    return OneVoice(_voiceprint(frontend, kept), kept, _seconds(utterances) - _seconds(kept))


def check_added(frontend: Frontend, name: str, added: Voiceprint, members: Mapping[str, Voiceprint]) -> None:
    """Takes each member's first voiceprint, so that a chain of additions cannot lead to another person."""
    sameness = _sameness(frontend)
    margins = {member: sameness.margin(enrolled, added) for member, enrolled in members.items()}
    nearest = max(margins, key=margins.__getitem__)
    if margins[name] <= 0 or margins[nearest] > margins[name]:
        like = f"sounds more like {nearest!r} than" if margins[nearest] > 0 else "does not sound enough like"
        raise EnrolmentError(
            f"This voice {like} {name!r}, so it was not added. Another person needs a name of their own; "
            "the same person can try again with more speech at the same microphone, or use --replace."
        )


def _sameness(frontend: Frontend) -> Sameness:
    return FRONTENDS[frontend.identity.frontend].sameness(frontend)


def _seconds(utterances: Iterable[Utterance]) -> Seconds:
    return round(sum(utterance.speech_seconds for utterance in utterances), 2)


def _voiceprint(frontend: Frontend, utterances: Sequence[Utterance]) -> Voiceprint:
    return frontend.voiceprint(utterances) | pitch_of(utterances)


def _foreground(utterances: list[Utterance]) -> list[Utterance]:
    """Without the stretches that are far quieter than the main voice."""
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
            "Most of the speech is far quieter than the rest, as if a second person were talking; "
            "record one person, at a steady distance from the microphone."
        )
    return kept


def _doubtful_sides(sameness: Sameness, utterances: list[Utterance]) -> list[list[Utterance]]:
    """What may be two people's, the first speaker's first. Nothing if it is all one voice."""
    if len(pieces := pieces_of(utterances)) < 2 or (split := sameness.split(pieces)).doubt <= 0:
        return []
    owners = np.repeat(split.first, list(map(len, pieces)))
    blocks = [block for piece in pieces for block in piece]
    first, other = (_seconds([Utterance(compress(blocks, side))]) for side in (owners, ~owners))
    if split.doubt > 1 and min(first, other) >= _LEAST_TURN:
        raise EnrolmentError(
            f"The recording seems to hold two voices, for {first:.0f} s and {other:.0f} s; "
            "record one person alone, in their usual voice and at one microphone."
        )
    is_speech, reach = np.array([block.speech is not None for block in blocks]), np.ones(2 * _TURN_BLUR + 1)
    clear = (side & (np.convolve(~side & is_speech, reach, "same") == 0) for side in (owners, ~owners))
    sides = [keep_only(utterances, compress(blocks, side)) for side in clear]
    return sides if any(sides) else []
