"""Models, tokens, firing and guards. Pure: no clock, I/O or logging."""
