"""This package is the running gate. It joins a session to an audio source, a loudspeaker and the sockets.

`main` puts the parts together, and `loop` runs them. A new kind of audio source implements `sources.Source`.
"""
