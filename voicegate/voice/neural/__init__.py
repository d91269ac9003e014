"""The neural front end, with its fitted data."""
