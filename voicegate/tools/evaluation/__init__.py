"""This package measures and tunes a gate on folders of recordings. Start at `evaluate` and `tune`.

`corpus` reads a folder, `trials` enrols its speakers, `cached_recording` plays a recording at a door, and `doors`
groups the speakers into doors. `summary`, `figures` and `report` present an evaluation, and `advice` recommends a
threshold.
"""
