"""The real daemon, drawing known codes in turn:  python -m tests.gate_with_codes CONFIG -|microphone CODE..."""

import itertools
import logging
import sys
from pathlib import Path

from voicegate.daemon.main import run_gate
from voicegate.system.config_file import load_settings

logging.basicConfig(level=logging.INFO)
config, source, *codes = sys.argv[1:]
drawn = itertools.cycle(codes)
run_gate(lambda: load_settings(Path(config)), Path("-") if source == "-" else None, draw_code=lambda: next(drawn))
