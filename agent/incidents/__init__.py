"""The flight recorder: what changed and why, the last two minutes in memory, and their files."""
