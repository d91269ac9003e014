"""The streaming core: samples in, events out. Time is counted in samples; no device, socket, file or clock."""
