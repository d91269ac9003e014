"""This package holds the settings, and the parts that deal with the operating system: clocks, files and systemd."""
