"""Opens ONNX models in the one way that suits a small board: one thread, no telemetry."""

import os
from pathlib import Path
from typing import Any

from voicegate.errors import ModelError


def open_session(path: Path) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime  # late: it reads that variable at import

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every length of utterance
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise ModelError(
            f"{path} cannot be loaded as an ONNX model; run `voicegate model`, or correct its path in the config."
        ) from error
    return session
