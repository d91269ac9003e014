"""A doorbell for tests and benchmarks: a real RTSP server on loopback, and a camera that publishes sound to it."""

import queue
import subprocess
import threading
import time

import numpy as np

from tests.parts import audio, eventually, free_port, pcm, program, room_tone

CODECS = {
    "aac": ["-c:a", "aac", "-b:a", "48k"],
    "g711": ["-c:a", "pcm_alaw", "-ar", "8000"],
    "opus": ["-c:a", "libopus", "-ar", "48000", "-ac", "2"],
}
PASSWORD = "s3cret@#1"
_PIECE = 640


class Camera:
    """It sends room tone in real time, and whatever it is told to hear. Readers need the user `gate` and a password."""

    def __init__(self, site, codec):
        self._site, self._codec, self.port = site, CODECS[codec], free_port()
        self._config = site.folder / f"mediamtx-{self.port}.yml"
        self._config.write_text(
            f"rtspAddress: 127.0.0.1:{self.port}\nrtspTransports: [tcp]\nrtmp: no\nhls: no\nwebrtc: no\nsrt: no\n"
            "authInternalUsers:\n- {user: any, permissions: [{action: publish}]}\n"
            f"- {{user: gate, pass: '{PASSWORD}', permissions: [{{action: read}}]}}\npaths: {{all_others: }}\n"
        )
        (password_file := site.folder / "doorbell-password").write_text(f"{PASSWORD}\r\n")
        self.settings = {"source": f"rtsp://gate@127.0.0.1:{self.port}/door", "password_file": str(password_file)}
        self._sounds, self._closed, self._encoder = queue.SimpleQueue(), False, None
        self.start()
        threading.Thread(target=self._feed, daemon=True).start()

    def start(self):
        """Starts the server, and the camera's connection to it."""
        self.server = self._site.spawn(program("mediamtx"), self._config).expect("[RTSP]")
        source = ["-probesize", "32", "-f", "s16le", "-ar", "16000", "-ac", "1", "-i", "-"]
        target = ["-rtsp_transport", "tcp", "-f", "rtsp", f"rtsp://127.0.0.1:{self.port}/door"]
        self._stop_encoder()
        command = [program("ffmpeg"), "-loglevel", "quiet", *source, *self._codec, *target]
        self._encoder = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)

    def hear(self, *items):
        """Returns a function that gives the time at which the last of the sound was sent, once it has been."""
        ended = []
        self._sounds.put((np.concatenate([audio(item) for item in items]), ended))
        return lambda: eventually(lambda: ended)[0]

    def _feed(self):
        tone, sound, ended, due, count = room_tone(4), np.zeros(0), [], time.monotonic(), 0
        while not self._closed:
            if not len(sound) and not self._sounds.empty():
                sound, ended = self._sounds.get()
            piece, count = tone[count * _PIECE % len(tone) :][:_PIECE].copy(), count + 1
            piece[: len(sound)] += sound[:_PIECE]
            due += _PIECE / 16000
            time.sleep(max(due - time.monotonic(), 0))
            if 0 < len(sound) <= _PIECE:
                ended.append(time.time())
            sound = sound[_PIECE:]
            try:
                self._encoder.stdin.write(pcm(piece))
            except (OSError, ValueError):  # The server is down, and the camera with it.
                continue

    def _stop_encoder(self):
        if self._encoder:
            self._encoder.kill()
            self._encoder.wait()

    def close(self):
        self._closed = True
        self._stop_encoder()
