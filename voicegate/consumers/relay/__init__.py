"""This package drives a relay on a GPIO pin, and keeps it from closing by accident.

A closed relay unlocks the door. The pin's idle level is the one at which the relay is open and the door is locked.
"""
