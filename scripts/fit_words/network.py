"""Trains the state classifier with Adam."""

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.units import Vectors
from voicegate.words.states import STATE_COUNT, StateClassifier

HIDDEN_UNITS = 192
EPOCHS = 8
BATCH = 512
LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.05
INPUT_NOISE = 0.4
"""In standard deviations of each input; it keeps the network from learning the few speakers by heart."""


def train(frames: Vectors, states: NDArray[np.int8], rng: np.random.Generator) -> StateClassifier:
    mean, spread = frames.mean(axis=0), frames.std(axis=0)
    network = StateClassifier(
        rng.standard_normal((len(mean), HIDDEN_UNITS), np.float32) / len(mean) ** 0.5,
        np.zeros(HIDDEN_UNITS, np.float32),
        np.zeros((HIDDEN_UNITS, STATE_COUNT), np.float32),
        np.zeros(STATE_COUNT, np.float32),
    )
    parameters = list(vars(network).values())
    momenta = [np.zeros_like(parameter) for parameter in parameters]
    powers = [np.zeros_like(parameter) for parameter in parameters]
    steps = EPOCHS * len(frames) // BATCH
    for step in range(1, steps + 1):
        batch = rng.integers(len(frames), size=BATCH)
        inputs = (frames[batch] - mean) / spread + INPUT_NOISE * rng.standard_normal((BATCH, len(mean)), np.float32)
        gradients = _gradients(network, inputs, states[batch])
        rate = LEARNING_RATE * (1 - step / steps)
        for parameter, gradient, momentum, power in zip(parameters, gradients, momenta, powers, strict=True):
            momentum += 0.1 * (gradient - momentum)
            power += 0.01 * (gradient**2 - power)
            parameter -= rate * (momentum / (np.sqrt(power) + 1e-8) + WEIGHT_DECAY * parameter)

    on_raw_frames = network.hidden_weights / spread[:, None]
    return StateClassifier(
        on_raw_frames, network.hidden_bias - mean @ on_raw_frames, network.output_weights, network.output_bias
    )


def _gradients(network: StateClassifier, inputs: Vectors, states: NDArray[np.int8]) -> list[Vectors]:
    hidden = network.hidden(inputs)
    error = network.probabilities(inputs)
    error[np.arange(len(states)), states] -= 1
    hidden_error = (error @ network.output_weights.T) * (hidden > 0)
    return [inputs.T @ hidden_error, hidden_error.sum(axis=0), hidden.T @ error, error.sum(axis=0)]
