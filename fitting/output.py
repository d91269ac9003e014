"""How the fitting scripts write their arrays and print their tables. The benchmarks print theirs in the same way."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from voicegate.audio.units import Vectors
from voicegate.recognition.voice.model import Bundle

if TYPE_CHECKING:  # the benchmarks use this module too, and do not need scikit-learn
    from sklearn.neural_network import MLPClassifier

Row = Sequence[object]


def save_arrays(path: Path, arrays: Mapping[str, Vectors]) -> None:
    """Half precision halves the size of the package, and is enough for every array that is fitted."""
    np.savez(path, **{name: np.ascontiguousarray(array, np.float16) for name, array in arrays.items()})


def network_arrays(net: "MLPClassifier", mean: Vectors, spread: Vectors) -> dict[str, Vectors]:
    """The arrays for `network_log_odds`, of a network whose inputs were scaled by this mean and spread."""
    hidden = net.coefs_[0] / spread[:, None]
    return {
        "hidden": hidden,
        "hidden_bias": net.intercepts_[0] - mean @ hidden,
        "output": net.coefs_[1][:, 0],
        "output_bias": net.intercepts_[1],
    }


def save_in_bundle(bundle: Bundle, key: str, values: Mapping[str, object]) -> None:
    """Replaces one part of a bundle's model.json."""
    bundle.config[key] = values
    (bundle.folder / "model.json").write_text(json.dumps(bundle.config, indent=2) + "\n")


def table(headings: Row, rows: Iterable[Row]) -> None:
    """Prints a Markdown table, each row as soon as it is known."""
    print("\n| " + " | ".join(map(str, headings)) + " |\n" + "|---" * len(headings) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
