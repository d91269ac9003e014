"""Trains the network to name each frame's state, and to give through any noise what Moonshine gives for clean speech.

There are few real digits to learn from. The second task draws on all the other speech, and keeps it from forgetting.
"""

import numpy as np
import torch
from torch.nn import functional

from fitting.digits.network import AHEAD, WIDTH, Network
from fitting.digits.scenes import UNKNOWN
from voicegate.recognition.digits.states import DELAY, FIRST_WORD_STATE, STATE_COUNT

BATCH = 6
RATE, HEAD_RATE = 9e-4, 2e-3
WARM_UP = 40
IMITATION = 2.0
IMITATED = 4
"""Scenes of each batch."""
GAP_WEIGHT = 0.5


def train(scenes, steps):
    """Yields the network and its two losses after each step."""
    torch.manual_seed(0)
    network, teacher, bridge = Network(), Network().eval(), torch.nn.Linear(WIDTH, WIDTH)
    bridge.weight.data = torch.eye(WIDTH)
    network.spread = network.bands(_batch(scenes, 32)[0]).std()
    body = [each for name, each in network.named_parameters() if not name.startswith("head")]
    groups = [{"params": [*body, *bridge.parameters()]}, {"params": network.head.parameters(), "lr": HEAD_RATE}]
    optimiser = torch.optim.AdamW(groups, RATE, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / WARM_UP, 1 - step / steps))
    weights = torch.where(torch.arange(STATE_COUNT) < FIRST_WORD_STATE, GAP_WEIGHT, 1.0)
    for _ in range(steps):
        heard, clean, states, spoken = _batch(scenes, BATCH)
        network.train()
        with torch.autocast("cpu", torch.bfloat16):
            with torch.no_grad():
                wanted = teacher.whole(clean[:IMITATED]).float()[:, : -sum(AHEAD)]
            frames = network.encode(heard, *network.fresh_state(BATCH))[0]
            logits, given = network.head(frames[:, DELAY:]).float(), bridge(frames[:IMITATED, sum(AHEAD) :]).float()
        naming = functional.cross_entropy(
            logits.flatten(0, 1), states[:, :-DELAY].ravel(), weights, ignore_index=UNKNOWN, label_smoothing=0.01
        )
        spoken = spoken[:IMITATED, : -sum(AHEAD)]
        spoken[0, 0] = True  # never none
        centre = wanted[spoken].mean(0)
        imitation = 1 - functional.cosine_similarity(given[spoken] - centre, wanted[spoken] - centre).mean()
        optimiser.zero_grad()
        (naming + IMITATION * imitation).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
        optimiser.step()
        schedule.step()
        yield network, naming.item(), imitation.item()


def _batch(scenes, size):
    return [torch.from_numpy(np.stack(each)) for each in zip(*(scenes.draw() for _ in range(size)), strict=True)]
