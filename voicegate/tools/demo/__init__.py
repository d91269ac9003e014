"""The demo, with its three synthetic voices."""
