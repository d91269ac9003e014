"""Collects usable speech for a voiceprint, and refuses recordings that would make a bad one."""

from collections.abc import Iterable

import numpy as np

from voicegate.audio.units import Samples, Seconds
from voicegate.audio.utterance import BlockSplitter, Segmenter, Utterance
from voicegate.audio.voice_activity import SpeechFrames
from voicegate.errors import EnrolmentError

# These limits were set by hand. The benchmark sets enrol from about as much speech as is wanted here.
LEAST_SPEECH: Seconds = 6.0
LEAST_ADDED_SPEECH: Seconds = 3.0
WANTED_SPEECH: Seconds = 15.0
MOST_SPEECH: Seconds = 60.0
"""More is ignored: it gains little, and the calibration does not cover it."""
MOST_CLIPPED = 0.02

_SILENT_PEAK = 10 ** (-60 / 20)
_LEAST_MEAN_LOG_ODDS = 0.7
"""Of the speech classifier. The segmenter takes the same value as sure speech."""
_LONGEST_UTTERANCE: Seconds = 30.0


def clipped_share(samples: Samples) -> float:
    """The share of samples at the rails. Resampling and lossy codecs leave a clipped wave a little under them."""
    return float(np.mean(np.abs(samples) >= 0.95))


class EnrolmentSpeech:
    """The usable speech of one enrolment, gathered from recordings or from a microphone. It lives in memory alone."""

    def __init__(self) -> None:
        self._kept: list[Utterance] = []
        self._splitter, self._segmenter = BlockSplitter(), Segmenter()
        self._peak = self._clipped_blocks = 0.0

    @property
    def speech_seconds(self) -> Seconds:
        current = self._segmenter.utterance
        return sum(part.speech_seconds for part in [*self._kept, *([current] if current else [])] if part.is_talk)

    def feed(self, samples: Samples) -> None:
        for block in self._splitter.cut(samples):
            if self.speech_seconds >= MOST_SPEECH:
                return
            self._peak = max(self._peak, float(np.ptp(block)) / 2)
            utterance = self._segmenter.push(block)
            if utterance and (self._segmenter.ended or utterance.seconds >= _LONGEST_UTTERANCE):
                self._keep()

    def add_recording(self, chunks: Iterable[Samples]) -> None:
        for chunk in chunks:
            self.feed(chunk)
        self.feed(self._splitter.padding())
        self._keep()
        self._splitter, self._segmenter = BlockSplitter(), Segmenter()

    def _keep(self) -> None:
        if (utterance := self._segmenter.utterance) and utterance.is_talk:
            self._kept.append(utterance)
            offset = self._splitter.offset  # the rails are where they were before it was taken away
            self._clipped_blocks += sum(clipped_share(it.samples + offset) for it in utterance.blocks if it.speech)
        self._segmenter.drop()

    def check_level(self) -> None:
        """Raises `EnrolmentError` if the audio is silent or clipped."""
        self._keep()
        if self._peak < _SILENT_PEAK:
            raise EnrolmentError("silent", "The recording is silent; unmute the microphone or raise its gain.")
        if self._speech_frames and (clipped := self._clipped_blocks / len(self._speech_frames)) > MOST_CLIPPED:
            raise EnrolmentError(
                "clipped", f"The recording is clipped ({clipped:.0%} of samples); lower the gain or step back."
            )

    @property
    def _speech_frames(self) -> list[SpeechFrames]:
        return [block.speech for part in self._kept for block in part.blocks if block.speech]

    def utterances(self, least: Seconds = LEAST_SPEECH) -> list[Utterance]:
        """Returns the speech to make the voiceprint from, or raises `EnrolmentError` with what is wrong with it."""
        self.check_level()
        if (
            not self._speech_frames
            or np.mean([speech.log_odds for speech in self._speech_frames]) < _LEAST_MEAN_LOG_ODDS
        ):
            raise EnrolmentError(
                "no_speech", "The recording holds noise but no speech; record one person talking in a quiet place."
            )
        if self.speech_seconds < least:
            raise EnrolmentError(
                "too_short",
                f"Too little speech: {self.speech_seconds:.1f} s, and at least {least:.0f} s is needed; record more.",
            )
        return self._kept
