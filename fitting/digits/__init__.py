"""This package fits the English recogniser, digits.onnx. That takes about an hour on one core with bfloat16.

    npm pack kokoro-js@1.2.1 && tar xzf kokoro-js-1.2.1.tgz
    python -m fitting.digits SPEECH_DIR package/voices

It starts from Moonshine tiny's encoder. The digits come from CMU AN4, speechocean762 and Kokoro; other speech from
those two corpora, LibriSpeech and Speech Commands; noise from ESC-10 and Blanket; and rooms from IR-Library.
"""
