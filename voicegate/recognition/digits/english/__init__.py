"""This package recognises English digits, whoever says them.

`network` gives each frame's state probabilities, `search` finds strings of digits in them, and `reader` picks the
readings that may be the answer.
"""
