"""This module opens ONNX models in the way that suits a small board: with one thread and no telemetry."""

import os
from pathlib import Path
from typing import Any

from voicegate.errors import ModelError


def open_session(path: Path) -> Any:
    """Returns an onnxruntime session for the model, or raises `ModelError`."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # The import comes late, because onnxruntime reads that variable when it is imported.
    import onnxruntime

    options = onnxruntime.SessionOptions()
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
