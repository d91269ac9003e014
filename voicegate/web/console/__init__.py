"""The web console, from which a caretaker runs the doors."""
