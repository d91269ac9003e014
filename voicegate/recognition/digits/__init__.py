"""This package draws the codes of challenge mode, and recognises which digits are said, and when.

`english` reads anyone's English digits with a network. `own` reads a member's digits, in any language, with codebooks
from their enrolment. The rest of the gate reads both through the interface in `reading`.
"""
