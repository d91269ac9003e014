"""Fits the mfcc bundle's cohort.npz on `background/`.

    python -m fitting.mfcc_cohort SPEECH_DIR

It keeps scattered tenths of a second of each speaker, with every band power as its rank among all of them.
"""

import sys
from pathlib import Path

import numpy as np

from voicegate.audio.files import read_file
from voicegate.audio.spectrum import BANDS
from voicegate.audio.utterance import utterances_in
from voicegate.recognition.voice.mfcc.features import COHORT_RANKS
from voicegate.recognition.voice.model import MFCC

SPEAKERS, BLOCKS = 100, 14
OWN_SPECTRUM = 0.5
"""The share of a recording's mean spectrum that is taken to be the speaker's and not the microphone's."""


def main(root: Path) -> None:
    rng, speakers = np.random.default_rng(0), []
    for path in sorted(root.glob("background/*.flac")):
        talk = [part for part in utterances_in(read_file(path)) if part.is_talk]
        speakers.append([block.speech for part in talk for block in part.blocks if block.speech])
    speakers = [blocks for blocks in speakers if len(blocks) >= 20][::-2][:SPEAKERS]
    logs = [np.log([speech.frames.bands for speech in blocks]) for blocks in speakers]
    usable = [np.array([speech.usable for speech in blocks]) for blocks in speakers]
    means = np.array([log[mask].mean(axis=0) for log, mask in zip(logs, usable, strict=True)])
    levels = means.mean(axis=1, keepdims=True)
    offsets = levels + (1 - OWN_SPECTRUM) * (means - levels - (means - levels).mean(axis=0))
    logs = [log - offset for log, offset in zip(logs, offsets, strict=True)]
    pool = np.sort(np.concatenate([log[mask] for log, mask in zip(logs, usable, strict=True)]), axis=0)
    arrays = {"ranks": [], "periodicity": [], "log_pitch": [], "usable": []}
    for blocks, log in zip(speakers, logs, strict=True):
        drawn = rng.permutation(len(blocks))[:BLOCKS]
        places = np.stack([np.searchsorted(pool[:, band], log[drawn, :, band]) for band in range(BANDS)], axis=-1)
        arrays["ranks"].append((places * (COHORT_RANKS - 1) // len(pool)).astype(np.uint8))
        arrays["periodicity"].append(np.float16([blocks[index].frames.periodicity for index in drawn]))
        arrays["log_pitch"].append(np.float16([blocks[index].frames.log_pitch for index in drawn]))
        arrays["usable"].append([blocks[index].usable for index in drawn])
    np.savez_compressed(MFCC.folder / "cohort.npz", **arrays)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
