"""What a check can find. It returns a line if all is well, and raises `VoicegateError` if the gate cannot work."""

from voicegate.errors import VoicegateError


class Caution(VoicegateError):
    """Worth knowing, but the gate works."""
