"""This command refits the shipped digit recogniser in place."""

import argparse
from pathlib import Path

import numpy as np

from fitting.digits.corpus import load_corpus
from fitting.digits.network import export
from fitting.digits.scenes import Scenes
from fitting.digits.synthetic import synthetic_strings
from fitting.digits.training import train
from voicegate.recognition.digits.english.network import SHIPPED

STEPS = 4400
"""The number of training steps, which was chosen for a run of about an hour."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("voices", type=Path, help="the folder of that name in the npm package kokoro-js")
    arguments = parser.parse_args()
    corpus = load_corpus(arguments.speech, synthetic_strings(arguments.voices))
    scenes = Scenes(arguments.speech, corpus, np.random.default_rng(0))
    for step, (network, *losses) in enumerate(train(scenes, STEPS), 1):
        if step % 100 == 0:
            print(step, *np.round(losses, 2), flush=True)
        if step == STEPS:
            export(network, SHIPPED)


if __name__ == "__main__":
    main()
