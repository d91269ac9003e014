"""This package tells a live voice from one that is played through a small loudspeaker, by its low end.

`reference.py` holds how a member should sound at this door, and `check.py` sets an attempt against that.
"""
