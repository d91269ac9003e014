"""Recognises who speaks, in `voice/`, and which digits they say, in `digits/`."""
