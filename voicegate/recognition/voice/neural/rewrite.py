"""This module rewrites CAM++'s ONNX graph so that it computes the same embedding in less time.

In each of its 52 layers, the exported graph pools the frames into segments of 100, copies each segment back over its
frames, and only then works out a mask from every frame. The rewritten graph works out one mask for each segment and
copies that, and it finds which frame belongs to which segment once for all layers.

It runs as a program of its own, so that the gate never loads the `onnx` package:

    python -m voicegate.recognition.voice.neural.rewrite ORIGINAL COPY
"""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, helper, numpy_helper

from voicegate.recognition.voice.neural.embedder import BANDS, Embedder

_CHECKED_LENGTHS = (31, 200, 202, 555)
"""The copy is checked on so many frames: less than a segment, just one, a little more, and several."""
_TOLERANCE = 1e-4
"""This is a hundred times what rounding changes, and far less than any score could show."""
_POOLING, _SPREADING = "pooling_matrix", "spreading_matrix"


def rewrite(graph: GraphProto) -> None:
    """Changes the graph in place. Raises an error if it is not built as CAM++ is."""
    readers: dict[str, list[NodeProto]] = {}
    for node in graph.node:
        for name in node.input:
            readers.setdefault(name, []).append(node)
    pools = [node for node in graph.node if node.op_type == "AveragePool"]
    after: dict[str, list[NodeProto]] = {pools[0].input[0]: _shared_nodes(graph, pools[0])}
    for pool in pools:
        frames = pool.input[0]
        (mean,) = (node for node in readers[frames] if node.op_type == "ReduceMean")
        (context,) = readers[mean.output[0]]
        first = mask = readers[context.output[0]][0]
        while mask.op_type != "Sigmoid":
            (mask,) = readers[mask.output[0]]
        first.input[0], by_segment = f"{frames}/context", f"{frames}/mask"
        after.setdefault(frames, []).append(helper.make_node("MatMul", [frames, _POOLING], [first.input[0]]))
        after[by_segment] = [helper.make_node("MatMul", [by_segment, _SPREADING], [mask.output[0]])]
        mask.output[0] = by_segment
    nodes = [each for node in graph.node for each in (node, *after.get(node.output[0], ()))]
    kept = _needed_for([output.name for output in graph.output], nodes)
    graph.ClearField("node")
    graph.ClearField("value_info")
    graph.node.extend(kept)


def _shared_nodes(graph: GraphProto, pool: NodeProto) -> list[NodeProto]:
    """Returns the nodes that make two matrices: one pools frames into segments, and one copies segments back.

    The first comes from giving the graph's own pooling an identity matrix, so a last segment that is short is
    treated just as it was. It also adds the mean of all frames.
    """
    constants = {"zero": 0, "one": 1, "two": 2, "axis_0": [0], "axis_1": [1]}
    graph.initializer.extend(
        numpy_helper.from_array(np.array(value, np.int64), name) for name, value in constants.items()
    )
    pooling = helper.make_node("AveragePool", ["identity_batch"], ["segment_means"])
    pooling.attribute.extend(pool.attribute)
    node = helper.make_node
    return [
        node("Shape", [pool.input[0]], ["frames_shape"]),
        node("Gather", ["frames_shape", "two"], ["frame_count"]),
        node("Range", ["zero", "frame_count", "one"], ["frame"]),
        node("Unsqueeze", ["frame", "axis_1"], ["frame_column"]),
        node("Equal", ["frame", "frame_column"], ["is_diagonal"]),
        node("Cast", ["is_diagonal"], ["identity"], to=onnx.TensorProto.FLOAT),
        node("Unsqueeze", ["identity", "axis_0"], ["identity_batch"]),
        pooling,
        node("Sign", ["segment_means"], ["is_in_segment"]),
        node("Transpose", ["is_in_segment"], [_SPREADING], perm=[0, 2, 1]),
        node("ReduceMean", ["identity_batch"], ["overall_mean"], axes=[-1]),
        node("Add", ["segment_means", "overall_mean"], [_POOLING]),
    ]


def _needed_for(outputs: Iterable[str], nodes: list[NodeProto]) -> list[NodeProto]:
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    return kept[::-1]


def gives_same_output(original: Path, copy: Path) -> bool:
    one, other, noise = Embedder(original), Embedder(copy), np.random.default_rng(0)
    inputs = (noise.normal(0, 3, (frames, BANDS)).astype(np.float32) for frames in _CHECKED_LENGTHS)
    outputs = ((one.output(each), other.output(each)) for each in inputs)
    return all(np.linalg.norm(ours - theirs) <= _TOLERANCE * np.linalg.norm(ours) for ours, theirs in outputs)


def main(original: Path, copy: Path) -> None:
    """The weights go into a file of their own, which onnxruntime maps into memory and so holds only once."""
    model = onnx.load(original)
    rewrite(model.graph)
    onnx.save(model, copy, save_as_external_data=True, location=f"{copy.stem}.weights")
    for path in copy.parent.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
    if not gives_same_output(original, copy):
        sys.exit("The copy differs from the original.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
