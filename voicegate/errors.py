"""This module defines the errors that a person is meant to read. Each is one line with the cause and the remedy."""

from collections.abc import Sequence
from typing import Literal

EnrolmentCode = Literal[
    "silent",
    "clipped",
    "no_speech",
    "too_short",
    "too_long",
    "two_voices",
    "other_voice",
    "bad_digits",
    "too_few_words",
    "wrong_digits",
    "no_recordings",
    "too_many_people",
    "no_consent",
    "busy",
    "stopped",
]


class VoicegateError(Exception):
    """This is the base of all voicegate's errors. The commands print it without a traceback."""

    def __reduce__(self) -> tuple[object, ...]:
        """Lets a process pool pass the error back. Unpickling skips `__init__`, whose arguments vary."""
        return _rebuilt, (type(self), self.args), vars(self)


def _rebuilt(kind: type[VoicegateError], args: tuple[object, ...]) -> VoicegateError:
    return kind.__new__(kind, *args)


class ConfigError(VoicegateError):
    """The config file cannot be read, or holds a setting that cannot be used."""


class AudioError(VoicegateError):
    """A file or an array is not audio, or is past a limit."""


class EnrolmentError(VoicegateError):
    """The recordings would make a bad voiceprint. `code` names the cause, for a program that words it itself."""

    def __init__(self, code: EnrolmentCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class MemberError(VoicegateError):
    """A name, a rule or a change to a member is not allowed."""


class NotEnrolled(MemberError):
    """No member has this name."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name!r} is not enrolled; `voicegate list` shows who is.")


class AlreadyEnrolled(MemberError):
    """A member already has this name."""


class SheetError(MemberError):
    """A membership sheet cannot be used, and nothing was changed. `rows` has a sentence for each bad row."""

    def __init__(self, message: str, rows: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.rows = list(rows)


class Refused(VoicegateError):
    """A request to the gate was refused. `code` is the `error` of the reply, and `retry_after` is in seconds."""

    def __init__(self, code: str, message: str, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.code, self.retry_after = code, retry_after


class Fault(VoicegateError):
    """A fault is a failure that a running gate reports under a fixed `name`, in its status and its alerts."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class StoreError(Fault):
    """The store, a backup or an export cannot be opened, read or written."""


class KeyNeeded(StoreError):
    """A backup is encrypted, and no key was given."""


class ModelError(Fault):
    """A model is missing, cannot be fetched or loaded, or is not the one that made the voiceprints."""

    def __init__(self, message: str, name: str = "model_unusable") -> None:
        super().__init__(name, message)
