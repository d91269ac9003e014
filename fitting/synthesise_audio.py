"""This script makes the English prompts and the demo voices with Piper.

    python -m fitting.synthesise_audio

The three voices were trained on public-domain recordings (LJ Speech and LibriVox). Piper varies from run to run and
often garbles a lone word, so each prompt is drawn again until Moonshine hears it rightly. It needs sox.
The recogniser learns to ignore these very digits: after new ones, run `fitting.digits`.
"""

import re
import subprocess
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from fitting.digits.moonshine import DIGIT_NAMES, Transcriber
from voicegate.audio.units import SAMPLE_RATE, Decibels, Samples, Seconds
from voicegate.daemon.prompts import PHRASES, PROMPTS

DEMO_VOICES = Path(__file__).parent.parent / "voicegate/tools/demo/voices"
VOICE_REPO = "rhasspy/piper-voices"
VOICES = {
    "ada": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "ben": "en/en_US/john/medium/en_US-john-medium.onnx",
    "stranger": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
DEMO_TEXTS = {
    "ada-enrol": (
        "I usually walk to work along the river when the weather is good. "
        "Could you put the kettle on while I look for my glasses? "
        "The market sells fresh bread, cheese and oranges every Thursday. "
        "My brother has just moved to a village near the coast. "
        "We should paint the kitchen yellow before the summer is over. "
        "Please remember to water the plants while I am away. "
        "Thank you very much for your help."
    ),
    "ben-enrol": (
        "The early train was crowded again, so I stood by the window. "
        "Would you like some soup, or shall we order a pizza? "
        "Our neighbour keeps a huge orange cat and a few chickens. "
        "I finally fixed the bicycle with a tool from the garage. "
        "There is a good film showing at the theatre on Sunday evening. "
        "Bring a warm jacket, because it might snow."
    ),
    "ada-try": "Good morning, I have come to open the workshop and switch on the lights.",
    "ben-try": "I left my umbrella upstairs and would like to fetch it before it rains.",
    "stranger-try": "I have a parcel for the office upstairs and I need somebody to let me in.",
}
LONGEST = {"say": 0.3, "again": 0.4} | dict.fromkeys("0123456789", 0.39)
"""The longest that these clips may be, in seconds. They were chosen so that a code of six digits takes under 3 s."""
PROMPT_LEVEL: Decibels = -20.0
DEMO_LEVEL: Decibels = -24.0
LONGEST_PAUSE: Seconds = 0.2
MOST_TAKES = 60
FRAME = SAMPLE_RATE // 100


def load_voice(name: str) -> PiperVoice:
    return PiperVoice.load(
        hf_hub_download(VOICE_REPO, VOICES[name]), hf_hub_download(VOICE_REPO, VOICES[name] + ".json")
    )


def speak(voice: PiperVoice, text: str, level: Decibels, length_scale: float = 1.0) -> Samples:
    """Synthesises the text at 16 kHz, with short pauses, at this RMS level or as near to it as does not clip."""
    gap = np.zeros(voice.config.sample_rate, np.float32)
    sentences = voice.synthesize(text, SynthesisConfig(length_scale=length_scale))
    joined = np.concatenate([part for sentence in sentences for part in (sentence.audio_float_array, gap)])
    samples = trim_pauses(soxr.resample(joined, voice.config.sample_rate, SAMPLE_RATE))
    gain = min(10 ** (level / 20) / np.sqrt(np.mean(np.square(samples))), 0.95 / np.abs(samples).max())
    samples *= gain
    return samples


def trim_pauses(samples: Samples) -> Samples:
    """Trims the silence at both ends, and shortens the pauses between."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    power = np.square(frames).mean(axis=1)
    audible = power > power.max() * 1e-4
    keep = np.ones(len(frames), bool)
    half_pause = round(LONGEST_PAUSE * SAMPLE_RATE / FRAME / 2)
    for start, end in np.flatnonzero(np.diff(~audible, prepend=False, append=False)).reshape(-1, 2):
        keep[start + half_pause : max(end - half_pause, 0)] = False
    first, last = np.flatnonzero(audible)[[0, -1]]
    keep[: max(first - 1, 0)] = keep[last + 2 :] = False
    kept: Samples = frames[keep].ravel()
    fade = np.linspace(0, 1, FRAME // 2)
    kept[: len(fade)] *= fade
    kept[-len(fade) :] *= fade[::-1]
    return kept


def save(path: Path, samples: Samples) -> Samples:
    """Writes Ogg Vorbis, and returns what a player will get from it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, SAMPLE_RATE, subtype="VORBIS", compression_level=0.6)
    decoded: Samples = soundfile.read(path, dtype="float32")[0]
    return decoded


def speed_up(samples: Samples, longest: Seconds) -> Samples:
    """Speeds speech up, at the same pitch, if it is longer than `longest`."""
    raw = ["-t", "f32", "-r", str(SAMPLE_RATE), "-c", "1", "-"]
    tempo = max(len(samples) / SAMPLE_RATE / longest, 1)
    command = ["sox", *raw, *raw, "tempo", str(tempo), "30", "10", "8"]
    return np.frombuffer(subprocess.run(command, input=samples.tobytes(), capture_output=True, check=True).stdout, "f4")


def make_prompt(voice: PiperVoice, transcriber: Transcriber, path: Path, text: str) -> None:
    """Writes takes of the text to `path` until Moonshine transcribes one rightly."""
    words = re.findall("[a-z]+", text.lower())
    # A lone word is repeated, because Moonshine needs more than one to go on.
    times = 3 if len(words) == 1 else 1
    for _ in range(MOST_TAKES):
        take = speak(voice, text, PROMPT_LEVEL, length_scale=1.1)
        saved = save(path, speed_up(take, LONGEST.get(path.stem, 2.0)))
        heard = transcriber.words(np.tile(np.pad(saved, SAMPLE_RATE // 8), times))
        if heard == words * times and len(take) / SAMPLE_RATE < 0.2 + 0.5 * len(words):
            return
    raise SystemExit(f'No clear take of "{text}" in {MOST_TAKES}; run this again.')


def main() -> None:
    voices = {name: load_voice(name) for name in VOICES}
    transcriber = Transcriber()
    for stem, text in (PHRASES | {str(digit): f"{name}." for digit, name in enumerate(DIGIT_NAMES)}).items():
        make_prompt(voices["ada"], transcriber, PROMPTS / f"en/{stem}.ogg", text)
    for stem, text in DEMO_TEXTS.items():
        save(DEMO_VOICES / f"{stem}.ogg", speak(voices[stem.partition("-")[0]], text, DEMO_LEVEL))


if __name__ == "__main__":
    main()
