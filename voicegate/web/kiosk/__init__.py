"""A full-screen page for the door."""
