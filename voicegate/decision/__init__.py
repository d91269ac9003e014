"""The streaming core: samples in, verdicts out. It has no device, socket, file or clock.

`stream.py` is what the two modes share. `attempt.py` holds one try at the door, `evidence.py` weighs its voice, and
`answer.py` its words. `lockout.py` and `allowances.py` limit guessing.
"""
