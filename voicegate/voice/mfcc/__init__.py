"""The built-in front end, with its fitted data."""
