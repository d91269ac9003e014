"""This package is `voicegate reader`, which passes on the numbers from a keyboard-type badge reader or keypad.

It needs the reader extra.
"""
