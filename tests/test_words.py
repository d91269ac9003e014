"""The words check, on real speech."""

from pathlib import Path

import numpy as np
import pytest

import voicegate
from benchmarks.words import Answer, covered, load_answers, loud, read, splice
from voicegate.audio.units import SAMPLE_RATE, Vectors
from voicegate.errors import VoicegateError
from voicegate.models import moonshine
from voicegate.words.aligner import carrying_frames, runs
from voicegate.words.reader import CodeReader
from voicegate.words.states import OTHER_SPEECH, QUIET, SHIPPED, STATE_COUNT, states_of
from voicegate.words.verdict import admitted_codes


@pytest.fixture
def reader(words_model: Path, opened: dict[Path, CodeReader]) -> CodeReader:
    if words_model not in opened:
        opened[words_model] = CodeReader(words_model)
    return opened[words_model]


@pytest.fixture(scope="module")
def opened() -> dict[Path, CodeReader]:
    return {}


@pytest.fixture
def answers(speech: Path) -> list[Answer]:
    """Those of speakers whom the aligner was not fitted on."""
    with np.load(SHIPPED) as fit:
        fitted_on = set(fit["speakers"])
    return [answer for answer in load_answers(speech) if answer.speaker not in fitted_on]


@pytest.fixture
def answer(reader: CodeReader, answers: list[Answer]) -> Answer:
    return next(each for each in answers if len(each.code) == 5 and reader.read(each.samples, each.code).spans)


def test_honest_answers_pass_and_keep_their_speech(reader: CodeReader, answers: list[Answer]) -> None:
    kept = []
    for answer in answers[::3]:
        if ranges := reader.read(answer.samples, answer.code).spans:
            edges = [0, *np.ravel(ranges), len(answer.samples)]
            assert edges == sorted(edges)
            kept.append(covered(ranges, len(answer.samples))[loud(answer.samples)].mean())
    assert len(kept) >= 0.85 * len(answers[::3])
    assert np.mean(kept) > 0.95


def test_no_other_code_passes(reader: CodeReader, answer: Answer) -> None:
    code = answer.code
    one_off = [code[:i] + str((int(code[i]) + 1) % 10) + code[i + 1 :] for i in range(len(code))]
    for wrong in [*one_off, code[1:], code[:-1], code + "7", "", "four"]:
        assert reader.read(answer.samples, wrong).spans is None


def test_level_does_not_matter(reader: CodeReader, answer: Answer) -> None:
    assert reader.read(answer.samples * np.float32(0.01), answer.code).spans


def test_the_code_twice_or_among_other_digits_fails(reader: CodeReader, answer: Answer, answers: list[Answer]) -> None:
    own, other = answer.samples, answers[-1].samples
    for parts in ([own, own], [other, own], [own, other]):
        assert reader.read(np.concatenate(parts), answer.code).spans is None


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("pause", [0, SAMPLE_RATE // 3])
@pytest.mark.parametrize("where", ["before", "between", "after"])
def test_spliced_speech_is_refused_or_left_out(
    reader: CodeReader, answer: Answer, speech: Path, where: str, pause: int, backwards: bool
) -> None:
    talk = read(min(speech.glob("chapters/*/test/*.flac")))[SAMPLE_RATE : 2 * SAMPLE_RATE]
    samples, inserted = splice(answer.samples, talk[::-1] if backwards else talk, where, pause)
    ranges = reader.read(samples, answer.code).spans or []
    assert covered(ranges, len(samples))[inserted].mean() < 0.15


def test_sounds_without_digits_fail(reader: CodeReader, speech: Path) -> None:
    sounds = [np.zeros(length, np.float32) for length in (0, 100, SAMPLE_RATE, 60 * SAMPLE_RATE)]
    sounds.append(np.full(SAMPLE_RATE, np.nan, np.float32))
    sounds += [read(path) for path in sorted(speech.glob("noise/*.flac"))[::6]]
    for sound in sounds:
        assert reader.read(sound, "00000").spans is None


@pytest.mark.parametrize("code", ["80417", "925368"])
def test_the_shipped_prompts_say_their_digits(reader: CodeReader, code: str) -> None:
    prompts = Path(voicegate.__file__).parent / "audio/prompts"
    samples = np.concatenate([np.pad(read(prompts / f"{digit}.ogg"), SAMPLE_RATE // 10) for digit in code])
    assert reader.read(samples, code).spans


def test_a_recording_admits_one_code_of_a_length() -> None:
    assert admitted_codes({"12345": -1.0, "12346": -1.1, "123456": -1.2, "1234567": -8.0}) == {"12345", "123456"}
    assert admitted_codes({"12345": -30.0}) == admitted_codes({}) == set()


def heard(script: str) -> Vectors:
    """Certain probabilities, twelve frames to a character: a digit, "." for quiet or "?" for other speech."""
    states = [{".": [QUIET] * 3, "?": [OTHER_SPEECH] * 3}.get(char) or list(states_of(char)) for char in script]
    probabilities: Vectors = np.eye(STATE_COUNT, dtype=np.float32)[np.repeat(states, 4)]
    return probabilities


def test_the_aligner_cuts_out_other_speech() -> None:
    carrying = carrying_frames(heard("?12?3?"), "123")
    assert carrying is not None
    assert runs(carrying) == [(12, 36), (48, 60)]


@pytest.mark.parametrize("script", [".1?3.", ".1.2.3.4.", "9.1.2.3.", "....."])
def test_the_aligner_refuses_missing_and_extra_digits(script: str) -> None:
    assert carrying_frames(heard(script), "123") is None


@pytest.mark.parametrize("content", [None, b"damaged"])
@pytest.mark.parametrize("broken", moonshine.FILES)
def test_a_missing_or_damaged_file_names_the_remedy(
    words_model: Path, tmp_path: Path, broken: str, content: bytes | None
) -> None:
    for name in moonshine.FILES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        if name != broken:
            (tmp_path / name).symlink_to(words_model / name)
        elif content:
            (tmp_path / name).write_bytes(content)
    with pytest.raises(VoicegateError, match="run `voicegate model`"):
        CodeReader(tmp_path)
