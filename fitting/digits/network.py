"""Moonshine tiny's encoder, made to stream: each layer looks a little way back, and a frame or two ahead."""

import onnx
import torch
from onnx import numpy_helper
from onnxruntime.quantization import quantize_dynamic
from torch import nn
from torch.nn import functional

from fitting.digits import moonshine
from voicegate.recognition.digits.states import HOP, STATE_COUNT

WIDTH, HEADS, HEAD_WIDTH, TURNED = 288, 8, 36, 32
AHEAD = (2, 2, 1, 1, 1, 1)
BEHIND = 32
OVERLAP = 511
"""The samples before a frame that its convolutions reach."""
MOST_FRAMES = 256
PIECE = 40


class Layer(nn.Module):
    def __init__(self, weights, index, ahead):
        super().__init__()
        self.ahead = ahead

        def linear(matrix, bias=None):
            layer = nn.Linear(*matrix.shape, bias=bias is not None)
            layer.weight.data = matrix.T.contiguous()
            if bias is not None:
                layer.bias.data = bias
            return layer

        def norm(name):
            layer = nn.LayerNorm(WIDTH, bias=False)
            layer.weight.data = weights[f"layers.{index}.{name}_layernorm.weight"]
            return layer

        query, key, value, out = (
            weights[f"/layers.{index}/self_attn/{name}/MatMul"] for name in ("q_proj", "k_proj", "v_proj", "dense")
        )
        # Rotary positions turn neighbouring columns together. Apart by half a head, they take one roll.
        apart = torch.arange(WIDTH).reshape(HEADS, -1, 2).transpose(1, 2).ravel()
        self.query, self.out = linear(query[:, apart]), linear(out)
        self.key_value = linear(torch.cat((key[:, apart], value), 1))
        self.widen, self.narrow = (
            linear(weights[f"/layers.{index}/mlp/{name}/MatMul"], weights[f"layers.{index}.mlp.{name}.bias"])
            for name in ("fc1", "fc2")
        )
        self.first_norm, self.second_norm = norm("input"), norm("post_attention")
        rates = functional.pad(10_000 ** (-torch.arange(0, TURNED, 2) / TURNED), (0, (HEAD_WIDTH - TURNED) // 2))
        angles = torch.arange(MOST_FRAMES)[:, None] * rates
        self.cos, self.sin = angles.cos().repeat(1, 2), torch.cat((-angles.sin(), angles.sin()), 1)

    def forward(self, frames, waiting=None, past=None):
        """Without `waiting` and `past`, it sees all the frames at once, as Moonshine does."""
        count, start, mask = frames.shape[1], 0, None
        seen = self.key_value(self.first_norm(frames))
        if past is not None:
            frames, seen = torch.cat((waiting, frames), 1), torch.cat((past.to(seen.dtype), seen), 1)
            frames, waiting, past, start = frames[:, :count], frames[:, count:], seen[:, count:], BEHIND
            if self.training:  # the same sums, without most of the masked ones
                frames = frames.reshape(-1, PIECE, WIDTH)
                pieces = [seen[:, at : at + PIECE + past.shape[1]] for at in range(0, count, PIECE)]
                seen = torch.stack(pieces, 1).flatten(0, 1)
            reach = torch.arange(seen.shape[1]) - torch.arange(frames.shape[1])[:, None]
            mask = torch.where((reach >= 0) & (reach <= BEHIND + self.ahead), 0.0, -1e4)

        def heads(rows, first=None):
            rows = rows.reshape(rows.shape[0], -1, HEADS, HEAD_WIDTH).transpose(1, 2)
            if first is None:
                return rows
            cos, sin = (table[first : first + rows.shape[2]].to(rows.dtype) for table in (self.cos, self.sin))
            return rows * cos + rows.roll(HEAD_WIDTH // 2, 3) * sin

        keys, values = seen.split(WIDTH, 2)
        queries = heads(self.query(self.first_norm(frames)), start)
        likeness = (queries * HEAD_WIDTH**-0.5) @ heads(keys, 0).transpose(2, 3)
        mixed = (likeness if mask is None else likeness + mask).softmax(3) @ heads(values)
        frames = frames + self.out(mixed.transpose(1, 2).flatten(2))
        frames = frames + self.narrow(functional.gelu(self.widen(self.second_norm(frames))))
        return frames.reshape(-1, count, WIDTH), waiting, past


class Network(nn.Module):
    def __init__(self):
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

    def bands(self, samples):
        return torch.tanh(_windows(samples[..., None], 127, 64) @ self.filters)

    def _frames(self, bands):
        frames = bands * self.scale.to(bands.dtype) + self.shift.to(bands.dtype)
        for layer, size, stride in zip(self.convolutions, (7, 3), (3, 2), strict=True):
            frames = functional.gelu(layer(_windows(frames, size, stride)))
        return frames.float()

    def whole(self, samples):
        """Moonshine's own output, as long as nothing has been trained."""
        bands = self.bands(functional.pad(samples, (OVERLAP, 0)))
        frames = self._frames(functional.layer_norm(bands, bands.shape[1:]))
        for layer in self.layers:
            frames = layer(frames)[0]
        return self.norm(frames)

    def fresh_state(self, batch):
        sizes = [size for ahead in AHEAD for size in ((ahead, WIDTH), (BEHIND + ahead, 2 * WIDTH))]
        return [torch.zeros(batch, *size) for size in [(OVERLAP,), *sizes]]

    def encode(self, samples, overlap, *state):
        """The frames come out `sum(AHEAD)` late."""
        samples = torch.cat((overlap, samples), 1)
        frames, after = self._frames(self.bands(samples) / self.spread), [samples[:, -OVERLAP:]]
        for index, layer in enumerate(self.layers):
            frames, *kept = layer(frames, *state[2 * index : 2 * index + 2])
            after += kept
        return self.norm(frames), after

    def forward(self, samples, *state):
        frames, after = self.encode(samples, *state)
        return self.head(frames).log_softmax(2), *after


def _windows(rows, size, stride):
    if torch.onnx.is_in_onnx_export():
        return rows[:, torch.arange(0, rows.shape[1] - size + 1, stride)[:, None] + torch.arange(size)].flatten(2)
    return rows.unfold(1, size, stride).transpose(2, 3).flatten(2)


def export(network, path):
    """Writes ONNX. All matrices but the first hold integers, which halves the time that a step takes."""
    state = network.fresh_state(1)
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
    # Seven bits, since with eight the sums overflow on processors that lack VNNI.
    quantize_dynamic(
        path, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True, nodes_to_exclude=["/MatMul"]
    )
