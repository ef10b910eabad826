"""The running agent: sensors on threads, the engine on a clock, fixes to the broker."""
