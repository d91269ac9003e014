"""Refits the shipped state classifier in place."""

import argparse
from pathlib import Path

import numpy as np
from voicegate.words.pinned import ENCODER

from scripts.fit_words.corpus import load_corpus
from scripts.fit_words.network import train
from scripts.fit_words.scenes import Scenes
from voicegate.words.encoder import HOP, OFFSET, Encoder
from voicegate.words.states import SHIPPED

SCENE_COUNT = 2400


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("model", type=Path)
    arguments = parser.parse_args()

    rng = np.random.default_rng(0)
    corpus = load_corpus(arguments.speech)
    scenes = Scenes(corpus, rng)
    encoder = Encoder(arguments.model / ENCODER)
    frames, states = [], []
    for _ in range(SCENE_COUNT):
        scene = scenes.draw()
        frames.append(encoder.encode(scene.samples))
        states.append(scene.states[OFFSET + HOP // 2 :: HOP][: len(frames[-1])])
    classifier = train(np.concatenate(frames), np.concatenate(states), rng)
    # The names let the benchmark keep to speakers that the fit has not heard.
    np.savez_compressed(SHIPPED, speakers=corpus.speakers, **vars(classifier))
    print(f"Fitted {SHIPPED} on {len(corpus.strings)} strings.")


if __name__ == "__main__":
    main()
