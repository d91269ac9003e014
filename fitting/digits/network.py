"""This module rebuilds Moonshine tiny's encoder so that it can stream, and exports it to ONNX.

Each layer attends a little way back, and only a frame or two ahead.
"""

from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn
from torch.nn import functional

from fitting.digits import moonshine
from voicegate.recognition.digits.english.states import HOP, STATE_COUNT

WIDTH, HEADS, HEAD_WIDTH, ROTARY_WIDTH = 288, 8, 36, 32
"""These sizes are Moonshine tiny's own."""
AHEAD = (2, 2, 1, 1, 1, 1)
"""The frames that each layer attends ahead. It was chosen to keep the whole delay near 0.2 s."""
BEHIND = 32
"""The frames that each layer attends back. It was chosen, not measured; these 0.8 s hold a whole digit."""
OVERLAP = 511
"""The samples before a frame that its convolutions reach."""
MOST_FRAMES = 256
"""The length of the table of rotary positions, which must exceed that of a training scene."""
TRAINING_CHUNK = 40
"""In training, attention is worked out in chunks of this many frames, which must divide a scene's length."""


class Layer(nn.Module):
    """This is one transformer layer of the encoder, with Moonshine's weights."""

    def __init__(self, weights: dict[str, Tensor], index: int, ahead: int) -> None:
        super().__init__()
        self.ahead = ahead

        def linear(matrix: Tensor, bias: Tensor | None = None) -> nn.Linear:
            layer = nn.Linear(*matrix.shape, bias=bias is not None)
            layer.weight.data = matrix.T.contiguous()
            if bias is not None:
                layer.bias.data = bias
            return layer

        def norm(name: str) -> nn.LayerNorm:
            layer = nn.LayerNorm(WIDTH, bias=False)
            layer.weight.data = weights[f"layers.{index}.{name}_layernorm.weight"]
            return layer

        query, key, value, out = (
            weights[f"/layers.{index}/self_attn/{name}/MatMul"] for name in ("q_proj", "k_proj", "v_proj", "dense")
        )
        # Rotary positions rotate neighbouring columns together. Moved half a head apart, they need only one roll.
        apart = torch.arange(WIDTH).reshape(HEADS, -1, 2).transpose(1, 2).ravel()
        self.query, self.out = linear(query[:, apart]), linear(out)
        self.key_value = linear(torch.cat((key[:, apart], value), 1))
        self.widen, self.narrow = (
            linear(weights[f"/layers.{index}/mlp/{name}/MatMul"], weights[f"layers.{index}.mlp.{name}.bias"])
            for name in ("fc1", "fc2")
        )
        self.first_norm, self.second_norm = norm("input"), norm("post_attention")
        rates = functional.pad(
            10_000 ** (-torch.arange(0, ROTARY_WIDTH, 2) / ROTARY_WIDTH), (0, (HEAD_WIDTH - ROTARY_WIDTH) // 2)
        )
        angles = torch.arange(MOST_FRAMES)[:, None] * rates
        self.cos, self.sin = angles.cos().repeat(1, 2), torch.cat((-angles.sin(), angles.sin()), 1)

    def forward(
        self, frames: Tensor, waiting: Tensor | None = None, past: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """Returns the output frames, the frames that wait for their look-ahead, and the cached keys and values.

        Without `waiting` and `past`, it attends to all the frames at once, as Moonshine does.
        """
        count, start, mask = frames.shape[1], 0, None
        seen = self.key_value(self.first_norm(frames))
        if past is not None:
            frames, seen = torch.cat((waiting, frames), 1), torch.cat((past.to(seen.dtype), seen), 1)
            frames, waiting, past, start = frames[:, :count], frames[:, count:], seen[:, count:], BEHIND
            # Chunks give the same result, and skip most of the products that the mask would discard.
            if self.training:
                frames = frames.reshape(-1, TRAINING_CHUNK, WIDTH)
                pieces = [seen[:, at : at + TRAINING_CHUNK + past.shape[1]] for at in range(0, count, TRAINING_CHUNK)]
                seen = torch.stack(pieces, 1).flatten(0, 1)
            reach = torch.arange(seen.shape[1]) - torch.arange(frames.shape[1])[:, None]
            mask = torch.where((reach >= 0) & (reach <= BEHIND + self.ahead), 0.0, -1e4)

        def heads(rows: Tensor, first: int | None = None) -> Tensor:
            rows = rows.reshape(rows.shape[0], -1, HEADS, HEAD_WIDTH).transpose(1, 2)
            if first is None:
                return rows
            cos, sin = (table[first : first + rows.shape[2]].to(rows.dtype) for table in (self.cos, self.sin))
            return rows * cos + rows.roll(HEAD_WIDTH // 2, 3) * sin

        keys, values = seen.split(WIDTH, 2)
        queries = heads(self.query(self.first_norm(frames)), start)
        attention = (queries * HEAD_WIDTH**-0.5) @ heads(keys, 0).transpose(2, 3)
        mixed = (attention if mask is None else attention + mask).softmax(3) @ heads(values)
        frames = frames + self.out(mixed.transpose(1, 2).flatten(2))
        frames = frames + self.narrow(functional.gelu(self.widen(self.second_norm(frames))))
        return frames.reshape(-1, count, WIDTH), waiting, past


class Network(nn.Module):
    """This is the streaming encoder, with a head that gives each frame's log probability of each state."""

    def __init__(self) -> None:
        super().__init__()
        graph = onnx.load(moonshine.fetch(moonshine.ENCODER)).graph
        weights = {each.name: torch.tensor(numpy_helper.to_array(each)) for each in graph.initializer}
        weights |= {node.name: weights[node.input[-1]] for node in graph.node if node.input[-1] in weights}
        self.filters = weights["conv1.weight"][:, 0].T
        self.scale, self.shift = (weights[f"/groupnorm/{name}"][:, 0] for name in ("Mul", "Add"))
        self.register_buffer("spread", torch.ones(()))
        self.convolutions = nn.ModuleList()
        for name in ("conv2", "conv3"):
            matrix = weights[f"{name}.weight"].transpose(1, 2).flatten(1)
            self.convolutions.append(layer := nn.Linear(*matrix.T.shape))
            layer.weight.data, layer.bias.data = matrix.contiguous(), weights[f"{name}.bias"]
        self.layers = nn.ModuleList(Layer(weights, *each) for each in enumerate(AHEAD))
        self.norm = nn.LayerNorm(WIDTH, bias=False)
        self.norm.weight.data = weights["layer_norm.weight"]
        self.head = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Dropout(0.1), nn.Linear(WIDTH, STATE_COUNT)
        )

    def bands(self, samples: Tensor) -> Tensor:
        return torch.tanh(_windows(samples[..., None], 127, 64) @ self.filters)

    def _frames(self, bands: Tensor) -> Tensor:
        frames = bands * self.scale.to(bands.dtype) + self.shift.to(bands.dtype)
        for layer, size, stride in zip(self.convolutions, (7, 3), (3, 2), strict=True):
            frames = functional.gelu(layer(_windows(frames, size, stride)))
        return frames.float()

    def whole(self, samples: Tensor) -> Tensor:
        """Encodes a whole recording. Until the network is trained, this is Moonshine's own output."""
        bands = self.bands(functional.pad(samples, (OVERLAP, 0)))
        frames = self._frames(functional.layer_norm(bands, bands.shape[1:]))
        for layer in self.layers:
            frames = layer(frames)[0]
        return self.norm(frames)

    def empty_cache(self, batch: int) -> list[Tensor]:
        sizes = [size for ahead in AHEAD for size in ((ahead, WIDTH), (BEHIND + ahead, 2 * WIDTH))]
        return [torch.zeros(batch, *size) for size in [(OVERLAP,), *sizes]]

    def encode(self, samples: Tensor, overlap: Tensor, *state: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Encodes the next samples of a stream. Returns the frames, `sum(AHEAD)` late, and the new cache."""
        samples = torch.cat((overlap, samples), 1)
        frames, after = self._frames(self.bands(samples) / self.spread), [samples[:, -OVERLAP:]]
        for index, layer in enumerate(self.layers):
            frames, *kept = layer(frames, *state[2 * index : 2 * index + 2])
            after += kept
        return self.norm(frames), after

    def forward(self, samples: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        frames, after = self.encode(samples, *state)
        return self.head(frames).log_softmax(2), *after


def _windows(rows: Tensor, size: int, stride: int) -> Tensor:
    if torch.onnx.is_in_onnx_export():
        return rows[:, torch.arange(0, rows.shape[1] - size + 1, stride)[:, None] + torch.arange(size)].flatten(2)
    return rows.unfold(1, size, stride).transpose(2, 3).flatten(2)


def export(network: Network, path: Path) -> None:
    """Writes the network as ONNX. All matrices but the first are quantised, which halves the time of a step."""
    state = network.empty_cache(1)
    names = [f"state_{index}" for index in range(len(state))]
    torch.onnx.export(
        network.eval(),
        (torch.zeros(1, 4 * HOP), *state),
        path,
        input_names=["samples", *names],
        output_names=["log_probabilities", *(f"next_{name}" for name in names)],
        dynamic_axes={"samples": [1], "log_probabilities": [1]},
        opset_version=17,
        dynamo=False,
    )
    # The weights get seven bits, since with eight the sums overflow on processors that lack VNNI.
    quantize_dynamic(
        path, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True, nodes_to_exclude=["/MatMul"]
    )
