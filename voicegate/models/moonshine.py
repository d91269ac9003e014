"""The exact files of the recogniser: Moonshine tiny (Useful Sensors, MIT licence), exported to ONNX."""

REPO = "onnx-community/moonshine-tiny-ONNX"
REVISION = "a6da1241cd305dcd64eab1edbd615f2bb9aabb95"

# digit_states.npz is fitted to this encoder: refit it (scripts.fit_words) if the encoder changes.
ENCODER = "onnx/encoder_model.onnx"
DECODER = "onnx/decoder_model_merged.onnx"
TOKENIZER = "tokenizer.json"

FILES = {
    ENCODER: "cbbf580f703b2af2137e0f6d14cd87f31cc67bd858bfd8715403a9489982d1a5",
    DECODER: "4131cef00b62942e9cdef691101f2cc7dbbcd828d71eee8c6c46c28fd051d6cb",
    TOKENIZER: "7b913404bdd039af4756783218af4440bc07fb7d6d8258d677e34f95b3ec416f",
}
