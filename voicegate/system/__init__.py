"""What the operating system provides: clocks, folders, files and systemd."""
