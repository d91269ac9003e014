"""sherpa-onnx with the same model and one thread, at the settings of its speaker identification examples.

As a program it follows s16le audio on standard input with Silero VAD, and prints a line for each accept:

    python -m benchmarks.peer MODEL VOICEPRINTS.npz
"""

import importlib.util
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import sherpa_onnx
from numpy.typing import NDArray

THRESHOLD = 0.6
RATE = 16_000
# The peer's process imports nothing of voicegate, so that its start-up and memory are its own.
Array = NDArray[np.floating]


class Sherpa:
    """This is sherpa-onnx's speaker embedding extractor."""

    def __init__(self, model: Path | str) -> None:
        config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(model), num_threads=1)
        self._extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)

    def embed(self, samples: Array) -> Array:
        stream = self._extractor.create_stream()
        stream.accept_waveform(RATE, samples)
        stream.input_finished()
        return np.array(self._extractor.compute(stream))

    def voiceprint(self, recordings: Iterable[Array]) -> Array:
        return np.mean([self.embed(samples) for samples in recordings], axis=0)

    def door(self, voiceprints: Mapping[str, Array]) -> sherpa_onnx.SpeakerEmbeddingManager:
        manager = sherpa_onnx.SpeakerEmbeddingManager(self._extractor.dim)
        for name, voiceprint in voiceprints.items():
            manager.add(name, voiceprint)
        return manager


def follow(model: str, voiceprints: str) -> None:
    sherpa = Sherpa(model)
    door = sherpa.door(np.load(voiceprints))
    config = sherpa_onnx.VadModelConfig()
    # Found without importing the package, which would load torch.
    config.silero_vad.model = str(Path(importlib.util.find_spec("silero_vad").origin).parent / "data/silero_vad.onnx")
    config.silero_vad.min_silence_duration = config.silero_vad.min_speech_duration = 0.25
    vad, window = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=100), config.silero_vad.window_size
    waiting, heard = np.zeros(0, np.float32), 0
    while block := sys.stdin.buffer.read(RATE // 10 * 2):
        began, heard = time.process_time(), heard + len(block) // 2
        waiting = np.concatenate((waiting, np.frombuffer(block, "<i2") / np.float32(32768)))
        while len(waiting) > window:
            vad.accept_waveform(waiting[:window])
            waiting = waiting[window:]
        while not vad.empty():
            segment = vad.front.samples
            if len(segment) >= RATE / 2 and (name := door.search(sherpa.embed(segment), THRESHOLD)):
                print("accept", name, heard / RATE + time.process_time() - began, flush=True)
            vad.pop()


if __name__ == "__main__":
    follow(*sys.argv[1:])
