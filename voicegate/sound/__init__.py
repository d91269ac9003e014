"""Sound devices, and the other sources that feed a running gate."""
