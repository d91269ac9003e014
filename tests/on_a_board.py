"""This runs voicegate with a mock GPIO chip, and appends each level of the pin to FOLDER/levels.

The pin keeps its level when the process ends, as it does on Raspberry Pi OS.
Usage: python -m tests.on_a_board FOLDER ARGUMENTS...
"""

import os
import resource
import signal
import sys
from pathlib import Path
from unittest.mock import MagicMock

import gpiod

from voicegate.cli.main import main
from voicegate.consumers.relay import pin

folder = pin.DEVICES = Path(sys.argv.pop(1))
(folder / "gpiochip0").touch()
levels = os.open(folder / "levels", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
gpiod.Chip = MagicMock()
chip = gpiod.Chip().__enter__()
chip.get_info.return_value = MagicMock(label="pinctrl-bcm2711", num_lines=58)
chip.request_lines().__enter__().set_value = lambda _, value: os.write(levels, f"{value.name}\n".encode())
os.setpgid(0, 0)  # Tests signal the whole process group, as a terminal does.
# A test run in the background starts with these signals ignored, so their usual handling is restored.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
    signal.signal(number, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
main()
