"""This package keeps members, voiceprints, keys, lockouts and the audit log in one private SQLite file.

It stores no audio and uses no pickle. No other package writes SQL.
"""
