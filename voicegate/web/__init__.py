"""This package serves the two web interfaces: the kiosk at the door, and the owner's console.

The modules at this level are what they share: the server, its same-origin guard, live streams and wording.
"""
