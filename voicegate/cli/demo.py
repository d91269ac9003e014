"""demo."""

from voicegate.tools.demo.show import run_demo


def demo() -> None:
    """Stream synthetic voices through a real gate. Needs no microphone or download."""
    run_demo()
