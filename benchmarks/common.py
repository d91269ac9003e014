"""The command line and the table format that the benchmarks share."""

import argparse
from pathlib import Path

from voicegate.recognition.voice.mfcc.model import MfccModel
from voicegate.recognition.voice.neural.model import load_neural_model


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("speech", type=Path, help="the speech folder that docs/benchmarks.md describes")
    arguments.add_argument("model", type=Path, help="the CAM++ ONNX file")
    return arguments


def frontends(model):
    return {"`neural`": load_neural_model(model), "`mfcc`": MfccModel()}


def table(headings, rows):
    print("\n| " + " | ".join(map(str, headings)) + " |\n" + "|---" * len(headings) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def share(count, trials):
    return f"{count / trials:.{2 if count < trials / 20 else 1}%} ({count}/{trials})"
