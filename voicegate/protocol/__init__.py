"""This package defines what goes over the wire, once for the gate and its clients.

`voicegate.client` imports `events` and `requests`, so those two must need only the standard library.
"""
