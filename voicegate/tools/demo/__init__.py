"""This package holds `voicegate demo` and the recordings of its three synthetic voices."""
