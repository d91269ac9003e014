"""Installing under systemd."""
