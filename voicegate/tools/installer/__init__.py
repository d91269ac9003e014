"""This package installs and removes the systemd services, for `voicegate service`."""
