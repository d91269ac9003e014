"""This package draws the codes of challenge mode, and recognises which digits are said, and when.

`network` gives each frame's state probabilities, `search` finds strings of digits in them, and `reader` picks the
readings that may be the answer. The rest of the gate depends only on the interface in `reading`.
"""
