"""The wire protocol, defined once for the gate and its clients. It needs only the standard library."""
