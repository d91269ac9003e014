"""What the benchmarks share: their command line, the shipped models, and how a rate is written."""

import argparse
from pathlib import Path

from voicegate.recognition.voice.mfcc.model import MfccModel
from voicegate.recognition.voice.model import SpeakerModel
from voicegate.recognition.voice.neural.model import load_neural_model


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("speech", type=Path, help="the speech folder that docs/benchmarks.md describes")
    arguments.add_argument("model", type=Path, help="the CAM++ ONNX file")
    return arguments


def shipped_models(network: Path) -> dict[str, SpeakerModel]:
    """Both shipped models, by their titles in the tables."""
    return {"`neural`": load_neural_model(network), "`mfcc`": MfccModel()}


def share(count: int, trials: int) -> str:
    return f"{count / trials:.{2 if count < trials / 20 else 1}%} ({count}/{trials})"
