"""This package turns files and arrays into 16 kHz mono samples, and finds the speech in them."""
