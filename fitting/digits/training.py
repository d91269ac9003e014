"""This module trains the network to classify each frame's state, and to distil Moonshine's output for clean speech.

There are few real digits to learn from. Distillation draws on all the other speech, teaches the network to ignore
noise, and keeps it from forgetting.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn import functional

from fitting.digits.network import AHEAD, WIDTH, Network
from fitting.digits.scenes import UNKNOWN, Scenes
from voicegate.recognition.digits.english.states import DELAY, FIRST_WORD_STATE, STATE_COUNT

# These values were chosen, not measured.
BATCH = 6
LEARNING_RATE, HEAD_LEARNING_RATE = 9e-4, 2e-3
WARM_UP = 40
DISTILLATION_WEIGHT = 2.0
DISTILLED = 4
"""Only this many scenes of each batch go through the teacher, to save time."""
GAP_WEIGHT = 0.5
"""Quiet and other speech count for less in the loss, since they are by far the commonest states."""


def train(scenes: Scenes, steps: int) -> Iterator[tuple[Network, float, float]]:
    """Yields the network and its two losses after each step."""
    torch.manual_seed(0)
    network, teacher, bridge = Network(), Network().eval(), torch.nn.Linear(WIDTH, WIDTH)
    bridge.weight.data = torch.eye(WIDTH)
    network.spread = network.bands(_batch(scenes, 32)[0]).std()
    body = [each for name, each in network.named_parameters() if not name.startswith("head")]
    groups = [
        {"params": [*body, *bridge.parameters()]},
        {"params": network.head.parameters(), "lr": HEAD_LEARNING_RATE},
    ]
    optimiser = torch.optim.AdamW(groups, LEARNING_RATE, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / WARM_UP, 1 - step / steps))
    weights = torch.where(torch.arange(STATE_COUNT) < FIRST_WORD_STATE, GAP_WEIGHT, 1.0)
    for _ in range(steps):
        heard, clean, states, spoken = _batch(scenes, BATCH)
        network.train()
        with torch.autocast("cpu", torch.bfloat16):
            with torch.no_grad():
                wanted = teacher.whole(clean[:DISTILLED]).float()[:, : -sum(AHEAD)]
            frames = network.encode(heard, *network.empty_cache(BATCH))[0]
            logits, given = network.head(frames[:, DELAY:]).float(), bridge(frames[:DISTILLED, sum(AHEAD) :]).float()
        classification = functional.cross_entropy(
            logits.flatten(0, 1), states[:, :-DELAY].ravel(), weights, ignore_index=UNKNOWN, label_smoothing=0.01
        )
        spoken = spoken[:DISTILLED, : -sum(AHEAD)]
        # One frame is always included, because the mean of no frames would be NaN.
        spoken[0, 0] = True
        centre = wanted[spoken].mean(0)
        distillation = 1 - functional.cosine_similarity(given[spoken] - centre, wanted[spoken] - centre).mean()
        optimiser.zero_grad()
        (classification + DISTILLATION_WEIGHT * distillation).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
        optimiser.step()
        schedule.step()
        yield network, classification.item(), distillation.item()


def _batch(scenes: Scenes, size: int) -> list[torch.Tensor]:
    return [torch.from_numpy(np.stack(each)) for each in zip(*(scenes.draw() for _ in range(size)), strict=True)]
