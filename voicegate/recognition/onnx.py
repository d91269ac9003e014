"""This module opens ONNX models in the way that suits a small board: with one thread and no telemetry."""

import functools
import os
from pathlib import Path
from typing import Any

from voicegate.errors import ModelError

_ARENA_BYTES = 24 << 20
"""This is the size at which the networks' working memory starts. The speaker model needs 2 MB for each second of
speech, so it holds the longest attempt. Pages that are never used take no memory."""


@functools.cache
def _register_arena(onnxruntime: Any) -> None:
    """Makes all networks share one pool of working memory, which onnxruntime calls an arena.

    By default each has its own, which grows in pieces that a longer utterance cannot reuse.
    """
    kind = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cpu", kind, 0, onnxruntime.OrtMemType.DEFAULT)
    onnxruntime.create_and_register_allocator(
        memory, onnxruntime.OrtArenaCfg({"initial_chunk_size_bytes": _ARENA_BYTES})
    )


def open_session(path: Path) -> Any:
    """Returns an onnxruntime session for the model, or raises `ModelError`."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # The import comes late, because onnxruntime reads that variable when it is imported.
    import onnxruntime

    _register_arena(onnxruntime)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    # With memory patterns on, onnxruntime would keep an allocation plan for every length of utterance.
    options.enable_mem_pattern = False
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        # The errors of onnxruntime share no narrower base class.
        raise ModelError(
            f"{path} cannot be loaded as an ONNX model; run `voicegate model`, or correct its path in the config."
        ) from error
    return session
