"""This package keeps the members of many doors the same. One gate leads, and the others follow it through a broker.

Neither side trusts the broker. `sync` is the process that runs beside each gate, `leader` and `follower` are the two
sides of its exchange, and `building` is what the owner sees. docs/building.md describes the protocol.
"""
