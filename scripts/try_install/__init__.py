"""Follows docs/install.md in QEMU, under a real systemd."""
