"""whichspan beside other tracers: each in its own environment, all exporting to one loopback sink."""
