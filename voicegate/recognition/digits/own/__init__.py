"""This package recognises a member's own digits, in any language, by their distortion against a codebook for each.

`training` makes the codebooks from rows of digits. `reader` finds the digits of an answer, and `gain` measures how much
they sound like the member. All three describe sound as `features` does, and align it with the trellis in `search`.
"""
